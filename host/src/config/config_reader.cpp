// From the file's JSON and the caller's HostOptions to ConfigData.
#include <algorithm>

#include "base/error.hpp"
#include "config/config_data.hpp"
#include "config/deployment_reader.hpp"
#include "config/json_fields.hpp"

namespace tenon {
namespace {

constexpr int64_t kMostThreads = 4096;
constexpr int64_t kMostMegabytes = int64_t{1} << 30U;
constexpr int64_t kLongestWaitMs = 86'400'000;

// A backend that is named twice counts once.
void add_to_order(WrittenOrder& order, BackendRef backend) {
  const auto same = [&](const BackendRef& other) {
    return other.id == backend.id && other.pin == backend.pin;
  };
  if (std::ranges::none_of(order.backends, same)) order.backends.push_back(std::move(backend));
}

class ConfigFileReader {
 public:
  explicit ConfigFileReader(ConfigData& data) : data_(data), faults_(data.faults) {}

  void read(const JsonNode& root) {
    JsonFields fields(root, "the config", faults_);
    fields.text("$schema");
    read_settings(fields, data_.settings);
    data_.deployment.server = read_server_settings(fields, faults_);
    read_section(fields, data_.file, true);
    if (const JsonNode* server = fields.find("server")) {
      for (const JsonNode& member : server->children) {
        data_.file.sources.emplace("server." + member.key, faults_.place(member.key_at));
      }
    }
    for (const JsonNode& model : fields.members("models")) {
      JsonFields model_fields(model, "a model's section", faults_);
      ConfigSection& section = read_child(model_fields, model.key, data_.file);
      data_.deployment.models.push_back(
          read_model_settings(model_fields, data_.settings.file.parent_path(), faults_));
      for (const JsonNode& method : model_fields.members("methods")) {
        JsonFields method_fields(method, "a method's section", faults_);
        read_child(method_fields, method.key, section);
        method_fields.refuse_unknown();
      }
      model_fields.refuse_unknown();
    }
    fields.refuse_unknown();
  }

 private:
  static void read_settings(JsonFields& fields, HostSettings& settings) {
    const std::filesystem::path base = settings.file.parent_path();
    const auto read_number = [&](std::string_view key, int64_t least, int64_t most, int64_t& to) {
      to = fields.integer(key, least, most).value_or(to);
    };
    settings.plugin_dirs = fields.paths("plugin_dirs", base);
    settings.threads = static_cast<int>(fields.integer("threads", 0, kMostThreads).value_or(0));
    settings.cache_dir = fields.path("cache_dir", base).value_or("");
    read_number("cache_limit_mb", 0, kMostMegabytes, settings.cache_limit_mb);
    read_number("plan_limit_mb", 0, kMostMegabytes, settings.plan_limit_mb);
    read_number("probe_timeout_ms", 1, kLongestWaitMs, settings.probe_timeout_ms);
    settings.allow_writable_plugins = fields.boolean("allow_writable_plugins").value_or(false);
  }

  KeySources sources_of(const JsonFields& fields) const {
    KeySources sources;
    for (const JsonNode& member : fields.object().children) {
      sources.emplace(member.key, faults_.place(member.key_at));
    }
    return sources;
  }

  ConfigSection& read_child(JsonFields& fields, const std::string& name, ConfigSection& parent) {
    ConfigSection& section = parent.children.emplace_back();
    section.name = name;
    read_section(fields, section, false);
    return section;
  }

  void read_section(JsonFields& fields, ConfigSection& section, bool top_level) {
    section.sources = sources_of(fields);
    read_order(fields, "use", section);
    read_order(fields, "prefer", section);
    section.fallback = fields.boolean("fallback");
    for (const JsonNode& rule : fields.items("place")) read_place_rule(rule, section);
    for (const JsonNode& backend : fields.members("backends")) {
      read_backend(backend, section, top_level);
    }
  }

  std::optional<BackendRef> read_ref(std::string_view text, TextPosition at) {
    Result<BackendRef> backend = parse_backend_ref(text);
    if (backend) return std::move(backend).get();
    faults_.add(at, backend.error().message);
    return {};
  }

  void read_order(JsonFields& fields, std::string_view key, ConfigSection& section) {
    const JsonNode* list = fields.find(key);
    if (list == nullptr) return;
    if (section.order) {
      faults_.add(list->key_at, R"(a section has either "use" or "prefer"; remove one of them)");
    }
    section.order = WrittenOrder{{}, key == "use", faults_.place(list->key_at)};
    if (section.order->exclusive && list->kind == JsonNode::Kind::List && list->children.empty()) {
      faults_.add(list->at, "\"use\" must name at least one backend");
    }
    for (const JsonNode* item : fields.strings(key)) {
      if (auto backend = read_ref(std::get<std::string>(item->scalar), item->at)) {
        add_to_order(*section.order, std::move(*backend));
      }
    }
  }

  void read_place_rule(const JsonNode& node, ConfigSection& section) {
    JsonFields fields(node, "a \"place\" rule", faults_);
    fields.require({"nodes", "backend"});
    const auto nodes = fields.text("nodes");
    const auto name = fields.text("backend");
    const auto backend = name ? read_ref(*name, fields.find("backend")->at) : std::nullopt;
    if (nodes && backend) section.place.push_back({*nodes, *backend, faults_.place(node.at)});
    fields.refuse_unknown();
  }

  void read_backend(const JsonNode& node, ConfigSection& parent, bool top_level) {
    const auto backend = read_ref(node.key, node.key_at);
    JsonFields fields(node, "a backend's section", faults_);
    BackendSection section{backend.value_or(BackendRef{}), faults_.place(node.key_at)};
    section.sources = sources_of(fields);
    section.enabled = fields.boolean("enabled");
    if (const auto mode = fields.choice("isolation", {"none", "process"})) {
      section.isolated = *mode == 1;
    }
    section.timeout_ms = fields.integer("timeout_ms", 0, kLongestWaitMs);
    section.retry_ms = fields.integer("retry_ms", 1, kLongestWaitMs);
    if (const auto last_call = fields.choice("probe", {"open", "is_available"})) {
      section.probe_opens = *last_call == 0;
    }
    if (const auto mode = fields.choice("compile", {"auto", "never"})) {
      section.never_compile = *mode == 1;
    }
    if (top_level) section.trust_sha256 = fields.sha256("trust_sha256");
    for (const JsonNode& option : fields.members("options")) {
      if (auto value = fields.scalar(option, "option " + in_quotes(option.key))) {
        section.options.push_back({option.key, std::move(*value), false,
                                   faults_.place(option.key_at), option.key_at, option.at});
      }
    }
    for (const auto& [member, cause] : fields.unknown()) {
      const bool misplaced = member->key == "trust_sha256";
      faults_.add(member->key_at,
                  misplaced ? R"("trust_sha256" belongs in the top level's "backends")" : cause);
    }
    if (backend) parent.backends.push_back(std::move(section));
  }

  ConfigData& data_;
  FaultList& faults_;
};

void read_set_flag(const std::string& text, ConfigData& data) {
  const std::string source = "--set " + printable(text);
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  // An option's key may hold dots, except after a version pin, whose own dots would be ambiguous.
  const size_t dot = name.find('@') < name.find('.') ? name.rfind('.') : name.find('.');
  if (equals == std::string::npos || dot == std::string::npos || dot + 1 == name.size()) {
    data.faults.add(source, "expected ID.KEY=VALUE, such as acme.device=1");
    return;
  }
  const Result<BackendRef> backend = parse_backend_ref(name.substr(0, dot));
  if (!backend) {
    data.faults.add(source, backend.error().message);
    return;
  }
  data.overrides.backends.push_back(
      {backend.get(), source, {{name.substr(dot + 1), text.substr(equals + 1), true, source}}});
}

void read_overrides(const HostOptions& options, ConfigData& data) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    data.faults.add("--threads",
                    formatted("must be from 1 to {}, not {}", kMostThreads, options.threads));
  } else if (options.threads > 0) {
    data.settings.threads = options.threads;
    data.overrides.sources["threads"] = "--threads";
  }
  if (options.fallback) {
    data.overrides.sources["fallback"] = *options.fallback ? "the caller" : "--no-fallback";
  }
  data.overrides.fallback = options.fallback;
  for (const std::string& text : options.set) read_set_flag(text, data);

  if (options.use.empty() && options.prefer.empty()) return;
  const bool exclusive = !options.use.empty();
  if (exclusive && !options.prefer.empty()) {
    data.faults.add("--prefer", "cannot be given together with --use");
  }
  WrittenOrder order{{}, exclusive, exclusive ? "--use" : "--prefer"};
  for (const std::string& text : exclusive ? options.use : options.prefer) {
    if (const Result<BackendRef> backend = parse_backend_ref(text)) {
      add_to_order(order, backend.get());
    } else {
      data.faults.add(order.source, backend.error().message);
    }
  }
  data.overrides.sources[exclusive ? "use" : "prefer"] = order.source;
  data.overrides.order = std::move(order);
}

std::shared_ptr<ConfigData> config_data_from(JsonDocument document, const HostOptions& options) {
  auto data = std::make_shared<ConfigData>();
  data->faults = std::move(document.faults);
  if (!options.config_file.empty()) {
    std::error_code no_working_directory;
    data->settings.file = std::filesystem::absolute(options.config_file, no_working_directory);
  }
  ConfigFileReader(*data).read(document.root);
  read_overrides(options, *data);
  return data;
}

}  // namespace

Result<Config> Config::read(const HostOptions& options) {
  if (options.config_file.empty()) return parse("{}", options);
  return guarded([&]() -> Result<Config> {
    return Config(config_data_from(read_json_document(options.config_file).get(), options));
  });
}

Result<Config> Config::parse(std::string_view bytes, const HostOptions& options) {
  return guarded([&]() -> Result<Config> {
    return Config(config_data_from(parse_json_document(bytes, options.config_file).get(), options));
  });
}

}  // namespace tenon
