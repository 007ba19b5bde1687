#include "choice.hpp"

#include <algorithm>
#include <boost/json/value.hpp>

#include "../option_json.hpp"
#include "config/json_document.hpp"
#include "runtime/inspection.hpp"

namespace tenon::cli::tune {
namespace {

namespace json = boost::json;

json::value json_of_node(const JsonNode& node) {
  if (node.kind == JsonNode::Kind::Scalar) return json_of_option_value(node.scalar);
  if (node.kind == JsonNode::Kind::Null) return nullptr;
  json::array items;
  json::object members;
  for (const JsonNode& child : node.children) {
    if (node.kind == JsonNode::Kind::List) {
      items.push_back(json_of_node(child));
    } else {
      members[child.key] = json_of_node(child);
    }
  }
  return node.kind == JsonNode::Kind::List ? json::value(items) : json::value(members);
}

json::object& object_at(json::object& parent, std::string_view key) {
  json::value& member = parent[key];
  return member.is_object() ? member.get_object() : member.emplace_object();
}

void set_order(json::object& section, const std::vector<std::string>& backends, bool exclusive) {
  if (backends.empty()) return;
  section.erase(exclusive ? "prefer" : "use");
  section[exclusive ? "use" : "prefer"] = json::array(backends.begin(), backends.end());
}

void set_option(json::object& section, const std::string& backend, const std::string& key,
                const OptionValue& value) {
  json::object& options = object_at(object_at(object_at(section, "backends"), backend), "options");
  options[key] = json_of_option_value(value);
}

void anchor_paths(json::object& config, const std::filesystem::path& folder) {
  const auto anchor = [&](json::value& path) {
    path = (folder / std::string_view(path.as_string())).native();
  };
  if (json::value* cache = config.if_contains("cache_dir")) anchor(*cache);
  if (json::value* dirs = config.if_contains("plugin_dirs")) {
    std::ranges::for_each(dirs->as_array(), anchor);
  }
  if (json::value* models = config.if_contains("models")) {
    for (auto& model : models->as_object()) {
      for (const char* key : {"path", "canary"}) {
        if (json::value* path = model.value().as_object().if_contains(key)) anchor(*path);
      }
    }
  }
  config.erase("$schema");
}

}  // namespace

std::string Choice::label() const {
  std::string text = backends.empty() ? "default" : join(backends, " + ");
  for (const auto& [key, value] : options) {
    text += formatted(" {}={}", printable(key), printable(option_text(value)));
  }
  return threads == 0 ? text : text + ", " + counted(threads, "thread");
}

BaseConfig::BaseConfig(const Arguments& arguments, const Host& host, Scope scope)
    : scope_(std::move(scope)) {
  const std::filesystem::path file = catalog_of(host)->config().settings().file;
  if (!file.empty()) {
    folder_ = file.parent_path();
    config_ = json_of_node(read_json_document(file)->root).as_object();
  }
  add_flags(arguments, host);
}

void BaseConfig::add_flags(const Arguments& arguments, const Host& host) {
  const HostOptions flags = arguments.host_options();
  if (!flags.plugin_dirs.empty()) {
    json::value& member = config_["plugin_dirs"];
    json::array& dirs = member.is_array() ? member.get_array() : member.emplace_array();
    for (size_t i = 0; i < flags.plugin_dirs.size(); ++i) {
      dirs.emplace(dirs.begin() + i, absolute(flags.plugin_dirs[i]).lexically_normal().native());
    }
  }
  if (flags.threads > 0) config_["threads"] = flags.threads;
  set_order(section_in(config_), flags.use, true);
  set_order(section_in(config_), flags.prefer, false);
  if (flags.fallback) section_in(config_)["fallback"] = *flags.fallback;

  const std::shared_ptr<Catalog> catalog = catalog_of(host);
  for (const ManifestPtr& manifest : catalog->manifests()) {
    for (const EffectiveOption& option :
         catalog->config().options(*manifest, scope_, {}, log_of(host))) {
      if (!option.source.starts_with("--set") || is_fixed(manifest->id, option.key)) continue;
      fixed_.emplace_back(manifest->id, option.key);
      set_option(section_in(config_), manifest->id, option.key, option.value);
    }
  }
}

// A file that tells models apart must not have the others changed.
json::object& BaseConfig::section_in(json::object& config) const {
  if (!config.contains("models")) return config;
  json::object& model = object_at(object_at(config, "models"), valid_utf8(scope_.model));
  return model.contains("methods") ? object_at(object_at(model, "methods"), scope_.method) : model;
}

bool BaseConfig::is_fixed(const std::string& backend, const std::string& key) const {
  return std::ranges::count(fixed_, std::pair(backend, key)) > 0;
}

json::object BaseConfig::with(const Choice& choice) const { return with(choice, {}); }

json::object BaseConfig::with(const Choice& choice, const std::filesystem::path& folder) const {
  json::object config = config_;
  if (std::error_code absent; !equivalent(folder, folder_, absent)) anchor_paths(config, folder_);
  if (choice.threads > 0) config["threads"] = choice.threads;
  json::object& section = section_in(config);
  set_order(section, choice.backends, choice.exclusive);
  for (const auto& [key, value] : choice.options) {
    set_option(section, choice.backends[0].substr(0, choice.backends[0].find('@')), key, value);
  }
  return config;
}

}  // namespace tenon::cli::tune
