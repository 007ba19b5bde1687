// `tenon config check` and `tenon config show`.
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/error.hpp"
#include "command.hpp"
#include "config/deployment_reader.hpp"
#include "option_json.hpp"
#include "runtime/inspection.hpp"
#include "runtime/state.hpp"
#include "runtime/stored_program.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

namespace json = boost::json;

json::string config_string(std::string_view text) { return json::string(valid_utf8(text)); }

json::object sourced_value(json::value value, std::string_view source) {
  json::object entry;
  entry["value"] = std::move(value);
  entry["source"] = config_string(source);
  return entry;
}

// For each id, the version that would serve. A plugin is probed only where that decides it.
std::vector<ManifestPtr> serving_manifests(Catalog& catalog, const Scope& scope, bool probe) {
  const Config& config = catalog.config();
  const BackendOrder order = config.order(scope);
  std::map<std::string, std::vector<ManifestPtr>> by_id;
  for (const ManifestPtr& manifest : catalog.manifests()) {
    bool named = false;
    bool pinned = false;
    for (const BackendRef& backend : order.backends) {
      if (backend.id != manifest->id) continue;
      named = true;
      pinned = pinned || version_matches(manifest->version, backend.pin);
    }
    if (!named || pinned) by_id[manifest->id].push_back(manifest);
  }
  std::vector<ManifestPtr> chosen;
  for (const auto& [id, candidates] : by_id) {
    const bool choice = std::ranges::any_of(candidates, [&best = candidates[0]](const auto& other) {
      return other->version != best->version;
    });
    const auto serves = std::ranges::find_if(candidates, [&](const ManifestPtr& manifest) {
      return config.backend(*manifest, scope).enabled &&
             (!probe || !choice || !catalog.why_unavailable({manifest->id, manifest->version}));
    });
    chosen.push_back(serves == candidates.end() ? candidates[0] : *serves);
  }
  return chosen;
}

json::object host_settings_report(const Host& host, const Config& config, const Scope& scope) {
  const HostSettings& settings = config.settings();
  const BackendOrder order = config.order(scope);
  json::array folders;
  for (const auto& folder : settings.plugin_dirs) folders.push_back(config_string(folder.native()));
  json::array backends;
  for (const BackendRef& backend : order.backends)
    backends.push_back(config_string(backend.text()));

  json::object report;
  const auto add = [&](const char* key, json::value value) {
    report[key] = sourced_value(std::move(value), config.source_of(key, scope));
  };
  add(order.exclusive ? "use" : "prefer", std::move(backends));
  add("fallback", order.fallback);
  add("threads", host.threads());
  add("plugin_dirs", std::move(folders));
  add("cache_dir", config_string(settings.cache_dir.native()));
  add("cache_limit_mb", settings.cache_limit_mb);
  add("plan_limit_mb", settings.plan_limit_mb);
  add("probe_timeout_ms", settings.probe_timeout_ms);
  add("allow_writable_plugins", settings.allow_writable_plugins);
  const ModelSettings model = config.model(scope.model);
  if (!model.path.empty()) add("path", config_string(model.path.native()));
  if (!model.canary.empty()) add("canary", config_string(model.canary.native()));
  if (model.batching) {
    add("batching", json::object{{"max_size", model.batching->max_size},
                                 {"max_wait_us", model.batching->max_wait_us}});
  }
  return report;
}

json::object server_report(const Config& config) {
  const ServerSettings& server = config.deployment().server;
  json::object report;
  const auto add = [&](std::string_view key, json::value value) {
    report[key] =
        sourced_value(std::move(value), config.source_of(formatted("server.{}", key), {}));
  };
  const bool is_ipv6 = server.host.find(':') != std::string::npos;
  add("listen", config_string(formatted("{}:{}", is_ipv6 ? '[' + server.host + ']' : server.host,
                                        server.port)));
  add("log_format", server.json_log ? "json" : "text");
  add("log_requests", server.log_requests);
  for (const ServerLimit& limit : server_limits()) add(limit.key, server.*limit.member);
  return report;
}

json::object backend_settings_report(const Config& config, const Manifest& manifest,
                                     const Scope& scope) {
  const BackendSettings settings = config.backend(manifest, scope);
  json::object report;
  const auto add = [&](const char* key, json::value value) {
    report[key] = sourced_value(std::move(value), config.source_of(key, scope, manifest));
  };
  report["version"] = sourced_value(config_string(manifest.version), manifest.path.native());
  add("enabled", settings.enabled);
  add("isolation", settings.isolated ? "process" : "none");
  add("timeout_ms", settings.timeout_ms);
  add("retry_ms", settings.retry_ms);
  add("probe", settings.probe_opens ? "open" : "is_available");
  add("compile", settings.never_compile ? "never" : "auto");
  if (!settings.trust_sha256.empty()) add("trust_sha256", config_string(settings.trust_sha256));
  return report;
}

json::object config_report(const Host& host, const Scope& scope, bool probe,
                           const SavedWork& saved = {}) {
  const std::shared_ptr<Catalog> catalog = catalog_of(host);
  const Config& config = catalog->config();
  json::object options;
  json::object settings;
  for (const ManifestPtr& manifest : serving_manifests(*catalog, scope, probe)) {
    json::object& own = options[manifest->id].emplace_object();
    OptionSet effective = config.options(*manifest, scope, {}, log_of(host));
    adopt_compile_options(effective, *manifest, saved);
    for (const EffectiveOption& option : effective) {
      json::object entry = sourced_value(json_of_option_value(option.value), option.source);
      entry["stage"] = config_string(stage_name(option.stage));
      own[option.key] = std::move(entry);
    }
    settings[manifest->id] = backend_settings_report(config, *manifest, scope);
  }
  json::array rules;
  for (const PlaceRule& rule : config.order(scope).place) {
    json::object value;
    value["nodes"] = config_string(rule.nodes);
    value["backend"] = config_string(rule.backend.text());
    rules.push_back(sourced_value(std::move(value), rule.source));
  }
  json::object report;
  report["file"] = config_string(config.settings().file.native());
  report["model"] = config_string(scope.model);
  report["method"] = config_string(scope.method);
  report["settings"] = host_settings_report(host, config, scope);
  const auto is_served = [](const ModelSettings& model) { return !model.path.empty(); };
  if (std::ranges::any_of(config.deployment().models, is_served)) {
    report["server"] = server_report(config);
  }
  report["place"] = std::move(rules);
  report["backend_settings"] = std::move(settings);
  report["backends"] = std::move(options);
  return report;
}

std::vector<std::string> sourced_row(std::string_view key, const json::value& entry) {
  const json::value& value = entry.at("value");
  const std::string text = value.is_double() ? option_text(value.as_double()) : serialize(value);
  return {printable(formatted("  {} = {}", key, text)),
          coloured(Colour::Faint, printable(entry.at("source").as_string()))};
}

void print_config_report(const json::object& report) {
  const std::string_view file = report.at("file").as_string();
  std::string title = file.empty() ? "no config file" : printable(file);
  for (const char* part : {"model", "method"}) {
    const std::string_view name = report.at(part).as_string();
    if (!name.empty()) title += formatted(", {} {}", part, in_quotes(name));
  }
  print_line(coloured(Colour::Bold, title));
  std::vector<std::vector<std::string>> rows;
  const auto add_rows = [&](const std::string& prefix, const json::value& entries) {
    for (const auto& [key, entry] : entries.as_object()) {
      rows.push_back(sourced_row(prefix + std::string(key), entry));
    }
  };
  add_rows("", report.at("settings"));
  if (const json::value* server = report.if_contains("server")) add_rows("server.", *server);
  for (const auto& rule : report.at("place").as_array()) rows.push_back(sourced_row("place", rule));
  print_columns(rows);
  for (const auto& [id, settings] : report.at("backend_settings").as_object()) {
    print_line('\n' + coloured(Colour::Bold, printable(id)));
    rows.clear();
    add_rows("", settings);
    add_rows("options.", report.at("backends").at(id));
    print_columns(rows);
  }
}

// MODEL is a file, or just the name of a section.
Scope scope_to_show(const Arguments& arguments, const Result<Program>& program) {
  const std::filesystem::path model = arguments.one("MODEL");
  const bool file_name = model.extension() == ".onnx" || model.extension() == ".tenon";
  Scope scope{file_name ? model.stem() : model, std::string(kDefaultMethod)};
  if (program) scope = {program->name(), program->default_method()};
  scope = {arguments.one("--name", scope.model), arguments.one("--method", scope.method)};
  if (!scope.model.empty()) return scope;
  if (arguments.has("--method")) bad_usage("--method needs a MODEL, or --name");
  return {};
}

int show_config(const Arguments& arguments) {
  const std::filesystem::path model = arguments.one("MODEL");
  if (std::error_code absent; model.extension() == ".json" && is_regular_file(model, absent)) {
    bad_usage(
        formatted("{} is not a model; name a config with --config", printable(model.native())));
  }
  const Host host = Host::open(arguments.host_options()).get();
  const Result<Program> program = Program::load(arguments.one("MODEL"));
  const Scope scope = scope_to_show(arguments, program);
  std::shared_ptr<const SavedWork> saved;
  if (program && program->method_meta(scope.method) && !arguments.has("--replan")) {
    saved = Access::state(*program)->method(scope.method).saved;
  }
  catalog_of(host)->config().note_scope(scope, log_of(host));
  const json::object report = config_report(host, scope, true, saved ? *saved : SavedWork());
  if (arguments.json()) {
    print_result_json(report);
  } else {
    print_config_report(report);
  }
  return kDone;
}

// Gives the warnings that otherwise wait for a model to load.
void warn_for_every_section(const Host& host) {
  const std::shared_ptr<Catalog> catalog = catalog_of(host);
  const Config& config = catalog->config();
  config.warn_of_missing_backends(catalog->manifests(), log_of(host));
  for (const ModelSettings& model : config.deployment().models) {
    for (const auto& [key, path] : {std::pair("path", model.path), {"canary", model.canary}}) {
      if (std::error_code ignored; path.empty() || std::filesystem::exists(path, ignored)) continue;
      log_of(host).warning(formatted("{}: {} does not exist on this machine",
                                     config.source_of(key, {model.name}),
                                     printable(path.native())));
    }
  }
  for (const Scope& scope : config.scopes()) {
    for (const ManifestPtr& manifest : serving_manifests(*catalog, scope, false)) {
      config.options(*manifest, scope, {}, log_of(host));
    }
  }
}

int check_config(const Arguments& arguments) {
  HostOptions options = arguments.host_options();
  if (arguments.has("FILE")) {
    if (arguments.has("--config")) bad_usage("name the file once: as FILE or with --config");
    options.config_file = arguments.one("FILE");
  }
  json::array warnings;
  const Logger standard_error;
  options.log = [&](LogLevel level, std::string_view message) {
    if (level == LogLevel::Warning) warnings.push_back(config_string(message));
    standard_error.log(level, message);
  };
  const Result<Host> host = Host::open(options);
  json::object report;
  json::array errors;
  if (host) {
    warn_for_every_section(host.get());
    report = config_report(host.get(), {}, false);
  } else {
    for (std::string_view rest = host.error().message; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      errors.push_back(config_string(line));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
  }
  if (arguments.json()) {
    report["valid"] = host.ok();
    report["errors"] = std::move(errors);
    report["warnings"] = warnings;
    print_result_json(report);
  }
  const std::filesystem::path file = catalog_of(host.get())->config().settings().file;
  if (arguments.json()) return kDone;
  if (file.empty()) {
    print_line("no config file to check; name one with --config or TENON_CONFIG");
  } else {
    print_line(formatted("{} is valid{}", printable(file.native()),
                         warnings.empty() ? "" : ", with " + counted(warnings.size(), "warning")));
  }
  return kDone;
}

const Registration config_check_registration([] {
  return Command{
      .name = "config check",
      .summary = "Check a config against the installed manifests",
      .examples = {"tenon config check --config deploy.json"},
      .parameters = {{.name = "FILE", .help = "The same as --config FILE", .required = false}},
      .run = check_config,
  };
});

const Registration config_show_registration([] {
  return Command{
      .name = "config show",
      .summary = "Print each effective value and where it came from",
      .examples = {"tenon config show --config deploy.json",
                   "tenon config show resnet18.onnx --config deploy.json --json"},
      .parameters = {{.name = "MODEL", .help = "A model's file or name", .required = false}},
      .takes_model = true,
      .run = show_config,
  };
});

}  // namespace
}  // namespace tenon::cli
