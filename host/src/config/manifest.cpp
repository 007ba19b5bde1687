#include "config/manifest.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "config/json_fields.hpp"
#include "config/option_set.hpp"

namespace tenon {
namespace {

constexpr int64_t kManifestFormat = 1;

class ManifestReader {
 public:
  ManifestReader(Manifest& manifest, FaultList& faults) : manifest_(manifest), faults_(faults) {}

  void read(const JsonNode& root) {
    JsonFields fields(root, "the manifest", faults_);
    const auto format = fields.integer("manifest_version", 1, INT32_MAX);
    read_name(fields, "id", manifest_.id, is_backend_id,
              "up to 64 ASCII letters, digits, \"_\" and \"-\"");
    read_name(fields, "version", manifest_.version, is_version, "a version, such as \"2.1.0\"");
    if (format > kManifestFormat) {
      faults_.add(fields.find("manifest_version")->at,
                  formatted("manifest_version {} is from a later format; this Tenon reads {}, so "
                            "upgrade it or ask for an older manifest",
                            *format, kManifestFormat));
      return;
    }
    fields.require({"manifest_version", "id", "version", "library", "abi"});
    fields.text("$schema");
    manifest_.description = fields.text("description").value_or("");
    manifest_.library = fields.path("library", manifest_.path.parent_path()).value_or("");
    manifest_.abi = fields.integer("abi", 0, INT32_MAX).value_or(0);
    manifest_.priority =
        fields.integer("priority", INT32_MIN, INT32_MAX).value_or(manifest_.priority);
    manifest_.sha256 = fields.sha256("sha256").value_or("");
    manifest_.offline_compile = fields.boolean("offline_compile").value_or(false);
    manifest_.standby = fields.boolean("standby").value_or(false);
    manifest_.probe_opens = fields.choice("probe", {"open", "is_available"}).value_or(0) == 0;
    if (const JsonNode* needs = fields.find("requires")) read_requirements(*needs);
    for (const JsonNode& option : fields.members("options")) read_option(option);
    std::ranges::sort(manifest_.options, {}, &OptionSpec::key);
    note_unknown(fields);
  }

 private:
  void read_name(JsonFields& fields, std::string_view key, std::string& name,
                 bool (*valid)(std::string_view), std::string_view rule) {
    const auto text = fields.text(key);
    if (!text) return;
    if (valid(*text)) {
      name = *text;
    } else {
      faults_.add(fields.find(key)->at,
                  formatted("{} must be {}, not {}", in_quotes(key), rule, in_quotes(*text)));
    }
  }

  void note_unknown(const JsonFields& fields) {
    for (const auto& [member, cause] : fields.unknown()) {
      manifest_.notes.push_back(formatted("{}: {}", faults_.place(member->key_at), cause));
    }
  }

  void read_requirements(const JsonNode& node) {
    JsonFields fields(node, "\"requires\"", faults_);
    Requirements& needs = manifest_.requirements;
    for (const JsonNode* item : fields.strings("arch")) {
      needs.arch.push_back(std::get<std::string>(item->scalar));
    }
    for (const JsonNode* item : fields.strings("cpu_features")) {
      needs.cpu_features.push_back(std::get<std::string>(item->scalar));
    }
    needs.files = fields.paths("files", manifest_.path.parent_path());
    for (const auto& entry : fields.unknown()) needs.unknown.push_back(entry.member->key);
    note_unknown(fields);
  }

  // The value is checked against the type, bounds and choices that `spec` holds so far.
  std::optional<OptionValue> read_value(JsonFields& fields, const JsonNode* node,
                                        const OptionSpec& spec, std::string_view what) {
    if (node == nullptr) return {};
    const auto written = fields.scalar(*node, what);
    if (!written) return {};
    Result<OptionValue> value = conform_value(spec, *written);
    if (value) return std::move(value).get();
    faults_.add(node->at, formatted("{} {}", what, value.error().message));
    return {};
  }

  void read_option(const JsonNode& node) {
    if (node.key.empty() || node.key.find('=') != std::string::npos ||
        printable(node.key) != node.key) {
      faults_.add(node.key_at, formatted("{} cannot name an option: a name is not empty, and has "
                                         "no \"=\" and no control character",
                                         in_quotes(node.key)));
      return;
    }
    JsonFields fields(node, "an option", faults_);
    fields.require({"type"});
    const auto type = fields.choice("type", {"bool", "int", "float", "string"});
    const auto stage = fields.choice("stage", {"open", "compile", "init", "run"});
    OptionSpec spec;
    spec.key = node.key;
    spec.description = fields.text("description").value_or("");
    if (stage) spec.stage = static_cast<OptionStage>(*stage);
    if (!type) return;
    spec.type = static_cast<OptionType>(*type);

    const auto read_bound = [&](std::string_view key) -> std::optional<OptionValue> {
      const JsonNode* bound = fields.find(key);
      if (bound == nullptr || spec.type == OptionType::Int || spec.type == OptionType::Float) {
        return read_value(fields, bound, spec, in_quotes(key));
      }
      faults_.add(bound->key_at, formatted("{} is only for int and float options", in_quotes(key)));
      return {};
    };
    spec.min = read_bound("min");
    spec.max = read_bound("max");
    std::vector<OptionValue> choices;
    for (const JsonNode& item : fields.items("enum")) {
      if (auto choice = read_value(fields, &item, spec, "each item of \"enum\"")) {
        choices.push_back(std::move(*choice));
      }
    }
    if (const JsonNode* list = fields.find("enum");
        list != nullptr && list->kind == JsonNode::Kind::List && list->children.empty()) {
      faults_.add(list->at, "\"enum\" must list at least one value");
    }
    spec.choices = std::move(choices);
    spec.default_value = read_value(fields, fields.find("default"), spec, "\"default\"");
    for (const JsonNode& item : fields.items("tune")) {
      if (auto value = read_value(fields, &item, spec, "each item of \"tune\"")) {
        spec.tune.push_back(std::move(*value));
      }
    }
    note_unknown(fields);
    manifest_.options.push_back(std::move(spec));
  }

  Manifest& manifest_;
  FaultList& faults_;
};

ManifestFile manifest_from(Result<JsonDocument> document, const std::filesystem::path& path) {
  ManifestFile file;
  std::error_code no_working_directory;
  file.manifest.path = std::filesystem::absolute(path, no_working_directory);
  if (!document) {
    file.error = document.error();
    return file;
  }
  ManifestReader(file.manifest, document->faults).read(document->root);
  if (const Status status = document->faults.status(); !status) file.error = status.error();
  return file;
}

}  // namespace

const OptionSpec* Manifest::find_option(std::string_view key) const {
  const auto found = std::ranges::find(options, key, &OptionSpec::key);
  return found == options.end() ? nullptr : &*found;
}

ManifestFile read_manifest(const std::filesystem::path& path) {
  return manifest_from(read_json_document(path), path);
}

ManifestFile parse_manifest(std::string_view bytes, const std::filesystem::path& path) {
  return manifest_from(parse_json_document(bytes, path), path);
}

}  // namespace tenon
