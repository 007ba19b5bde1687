// Checking a config against the manifests, and merging its levels.
#include "config/config.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "config/config_data.hpp"

namespace tenon {
namespace {

using SectionList = std::vector<const ConfigSection*>;

const ConfigSection* child_section(const ConfigSection& parent, std::string_view name) {
  const auto found = std::ranges::find(parent.children, name, &ConfigSection::name);
  return name.empty() || found == parent.children.end() ? nullptr : &*found;
}

// The least specific first.
SectionList sections_in_scope(const ConfigData& data, const Scope& scope) {
  SectionList sections = {&data.file};
  if (const ConfigSection* model = child_section(data.file, scope.model)) {
    sections.push_back(model);
    if (const ConfigSection* method = child_section(*model, scope.method)) {
      sections.push_back(method);
    }
  }
  sections.push_back(&data.overrides);
  return sections;
}

SectionList sections_of_file(const ConfigData& data) {
  SectionList sections = {&data.file};
  for (const ConfigSection& model : data.file.children) {
    sections.push_back(&model);
    for (const ConfigSection& method : model.children) sections.push_back(&method);
  }
  return sections;
}

bool refers_to(const BackendRef& backend, const Manifest& manifest) {
  return backend.id == manifest.id && version_matches(manifest.version, backend.pin);
}

// In the order of merging: level by level, and within one "acme", then "acme@2", then "acme@2.1".
std::vector<const BackendSection*> backend_sections(const SectionList& levels,
                                                    const Manifest& manifest) {
  std::vector<const BackendSection*> merged;
  for (const ConfigSection* level : levels) {
    std::multimap<size_t, const BackendSection*> by_pin;
    for (const BackendSection& section : level->backends) {
      if (refers_to(section.backend, manifest))
        by_pin.emplace(section.backend.pin.size(), &section);
    }
    for (const auto& [length, section] : by_pin) merged.push_back(section);
  }
  return merged;
}

ConfigSection section_of_caller(const LoadBackendOptionsMap& caller, FaultList& faults) {
  const std::string source = "the caller's options";
  ConfigSection level;
  for (const auto& [name, options] : caller) {
    const Result<BackendRef> backend = parse_backend_ref(name);
    if (!backend) {
      faults.add(source, backend.error().message);
      continue;
    }
    BackendSection& section = level.backends.emplace_back(BackendSection{backend.get(), source});
    for (const auto& [key, value] : options) section.options.push_back({key, value, false, source});
  }
  return level;
}

Result<OptionValue> check_written(const Manifest& manifest, const WrittenOption& option) {
  const OptionSpec* spec = manifest.find_option(option.key);
  if (spec == nullptr || !option.untyped) return check_option(manifest, option.key, option.value);
  return check_option(manifest, option.key,
                      value_from_text(spec->type, std::get<std::string>(option.value)));
}

// Empty if it is installed.
std::string why_not_installed(const BackendRef& backend, std::span<const ManifestPtr> installed) {
  std::vector<std::string> ids;
  std::vector<std::string> versions;
  for (const ManifestPtr& manifest : installed) {
    if (refers_to(backend, *manifest)) return {};
    if (manifest->id == backend.id) versions.push_back(manifest->version);
    ids.push_back(manifest->id);
  }
  return formatted(
      "backend {} is not installed{}", in_quotes(backend.text()),
      versions.empty() ? did_you_mean(backend.id, ids) : "; this machine has " + join(versions));
}

// An option is at fault only if no installed version takes it, so that a rollback keeps serving.
void check_against_versions(const BackendRef& backend, const WrittenOption& option,
                            std::span<const ManifestPtr> installed, FaultList& faults) {
  std::optional<Error> refusal;
  bool declared = false;
  for (const ManifestPtr& manifest : installed) {
    if (manifest->id != backend.id) continue;
    const Result<OptionValue> value = check_written(*manifest, option);
    if (value) return;
    const bool declares = manifest->find_option(option.key) != nullptr;
    if (!refusal || (declares && !declared)) refusal = value.error();
    declared = declared || declares;
  }
  if (option.key_at) {
    faults.add(declared ? option.value_at : *option.key_at, refusal->message);
  } else {
    faults.add(option.source, refusal->message);
  }
}

void check_backend_sections(const ConfigSection& level, std::span<const ManifestPtr> installed,
                            FaultList& faults, const Logger& log) {
  for (const BackendSection& section : level.backends) {
    if (const std::string why = why_not_installed(section.backend, installed); !why.empty()) {
      log.warning_once(formatted("{}: ignored, since {}", section.source, why));
      continue;
    }
    for (const WrittenOption& option : section.options) {
      check_against_versions(section.backend, option, installed, faults);
    }
  }
}

void warn_of_idle_timeouts(const SectionList& levels, const Logger& log) {
  std::set<std::string_view> isolated;
  for (const ConfigSection* level : levels) {
    for (const BackendSection& section : level->backends) {
      if (section.isolated.value_or(false)) isolated.insert(section.backend.id);
    }
  }
  for (const ConfigSection* level : levels) {
    for (const BackendSection& section : level->backends) {
      if (isolated.contains(section.backend.id)) continue;
      for (const auto& [key, value] :
           {std::pair("timeout_ms", section.timeout_ms), {"retry_ms", section.retry_ms}}) {
        if (value.value_or(0) == 0) continue;
        log.warning_once(formatted(R"({}: "{}" has no effect without "isolation": "process")",
                                   section.source, key));
      }
    }
  }
}

template <class Section>
std::string last_source(const std::vector<const Section*>& sections, std::string_view key) {
  std::string source = "default";
  for (const Section* section : sections) {
    const auto found = section->sources.find(key);
    if (found != section->sources.end()) source = found->second;
  }
  return source;
}

std::string nearest_section(const ConfigSection& parent, std::string_view name) {
  std::vector<std::string> names;
  names.reserve(parent.children.size());
  for (const ConfigSection& child : parent.children) names.push_back(child.name);
  return nearest(name, names);
}

}  // namespace

bool PlaceRule::matches(std::string_view node_name) const {
  const auto skip_character = [&](size_t at) {
    do {
      ++at;
    } while (at < node_name.size() && (static_cast<unsigned char>(node_name[at]) & 0xC0U) == 0x80);
    return at;
  };
  size_t in_glob = 0;
  size_t after_star = std::string::npos;
  size_t star_end = 0;
  for (size_t in_name = 0; in_name < node_name.size();) {
    const bool more = in_glob < nodes.size();
    if (more && nodes[in_glob] == '*') {
      after_star = ++in_glob;
      star_end = in_name;
    } else if (more && (nodes[in_glob] == '?' || nodes[in_glob] == node_name[in_name])) {
      in_name = nodes[in_glob++] == '?' ? skip_character(in_name) : in_name + 1;
    } else if (after_star != std::string::npos) {
      in_glob = after_star;
      in_name = star_end = skip_character(star_end);
    } else {
      return false;
    }
  }
  return nodes.find_first_not_of('*', in_glob) == std::string::npos;
}

Config::Config() : data_(std::make_shared<ConfigData>()) {}

Status Config::check(std::span<const ManifestPtr> installed, const Logger& log) const {
  FaultList faults = data_->faults;
  SectionList levels = sections_of_file(*data_);
  levels.push_back(&data_->overrides);
  for (const ConfigSection* level : levels) check_backend_sections(*level, installed, faults, log);
  warn_of_idle_timeouts(levels, log);
  return faults.status();
}

Status Config::check_options(const LoadBackendOptionsMap& caller,
                             std::span<const ManifestPtr> installed, const Logger& log) {
  FaultList faults;
  check_backend_sections(section_of_caller(caller, faults), installed, faults, log);
  return faults.status(ErrorCode::InvalidArgument);
}

void Config::warn_of_missing_backends(std::span<const ManifestPtr> installed,
                                      const Logger& log) const {
  const auto warn = [&](const BackendRef& backend, const std::string& source,
                        std::string_view effect) {
    const std::string why = why_not_installed(backend, installed);
    if (!why.empty()) log.warning_once(formatted("{}: {}, since {}", source, effect, why));
  };
  SectionList levels = sections_of_file(*data_);
  levels.push_back(&data_->overrides);
  for (const ConfigSection* level : levels) {
    for (const PlaceRule& rule : level->place)
      warn(rule.backend, rule.source, "cannot place nodes");
    if (!level->order) continue;
    for (const BackendRef& backend : level->order->backends) {
      warn(backend, level->order->source,
           level->order->exclusive ? "loading will fail on this machine" : "skipped");
    }
  }
}

const HostSettings& Config::settings() const { return data_->settings; }

const Deployment& Config::deployment() const { return data_->deployment; }

ModelSettings Config::model(const std::string& name) const {
  const std::vector<ModelSettings>& models = data_->deployment.models;
  const auto found = std::ranges::find(models, name, &ModelSettings::name);
  return found == models.end() ? ModelSettings{name} : *found;
}

std::vector<Scope> Config::scopes() const {
  std::vector<Scope> all = {Scope{}};
  for (const ConfigSection& model : data_->file.children) {
    all.push_back({model.name});
    for (const ConfigSection& method : model.children) all.push_back({model.name, method.name});
  }
  return all;
}

BackendOrder Config::order(const Scope& scope) const {
  BackendOrder order;
  for (const ConfigSection* level : sections_in_scope(*data_, scope)) {
    if (level->order) {
      order.backends = level->order->backends;
      order.exclusive = level->order->exclusive;
    }
    order.fallback = level->fallback.value_or(order.fallback);
    order.place.insert(order.place.begin(), level->place.begin(), level->place.end());
  }
  return order;
}

BackendSettings Config::backend(const Manifest& manifest, const Scope& scope) const {
  BackendSettings merged;
  merged.probe_opens = manifest.probe_opens;
  for (const auto* section : backend_sections(sections_in_scope(*data_, scope), manifest)) {
    merged.enabled = section->enabled.value_or(merged.enabled);
    merged.isolated = section->isolated.value_or(merged.isolated);
    merged.timeout_ms = section->timeout_ms.value_or(merged.timeout_ms);
    merged.retry_ms = section->retry_ms.value_or(merged.retry_ms);
    merged.probe_opens = section->probe_opens.value_or(merged.probe_opens);
    merged.never_compile = section->never_compile.value_or(merged.never_compile);
    merged.trust_sha256 = section->trust_sha256.value_or(merged.trust_sha256);
  }
  return merged;
}

std::string Config::source_of(std::string_view key, const Scope& scope) const {
  return last_source(sections_in_scope(*data_, scope), key);
}

std::string Config::source_of(std::string_view key, const Scope& scope,
                              const Manifest& manifest) const {
  return last_source(backend_sections(sections_in_scope(*data_, scope), manifest), key);
}

void Config::note_scope(const Scope& scope, const Logger& log) const {
  if (scope.model.empty() || data_->file.children.empty()) return;
  const auto note = [&](std::string_view kind, const std::string& name, const std::string& near) {
    log.notice(formatted("{}: {} {} matches no section of \"{}s\"{}",
                         printable(data_->settings.file.native()), kind, in_quotes(name), kind,
                         near.empty() ? "" : "; the nearest is " + in_quotes(near)));
  };
  const ConfigSection* model = child_section(data_->file, scope.model);
  if (model == nullptr) {
    note("model", scope.model, nearest_section(data_->file, scope.model));
  } else if (!scope.method.empty() && child_section(*model, scope.method) == nullptr) {
    // Most methods have no section, so only a likely misspelling earns a notice.
    const std::string near = nearest_section(*model, scope.method);
    if (!near.empty()) note("method", scope.method, near);
  }
}

OptionSet Config::options(const Manifest& manifest, const Scope& scope,
                          const LoadBackendOptionsMap& caller, const Logger& log) const {
  std::map<std::string, EffectiveOption> merged;
  for (const OptionSpec& spec : manifest.options) {
    if (spec.default_value)
      merged[spec.key] = {spec.key, *spec.default_value, spec.stage, "default"};
  }
  FaultList reported_by_check_options;
  const ConfigSection callers = section_of_caller(caller, reported_by_check_options);
  SectionList levels = sections_in_scope(*data_, scope);
  levels.push_back(&callers);
  for (const BackendSection* section : backend_sections(levels, manifest)) {
    for (const WrittenOption& option : section->options) {
      if (const Result<OptionValue> value = check_written(manifest, option)) {
        merged[option.key] = {option.key, value.get(), manifest.find_option(option.key)->stage,
                              option.source};
      } else {
        log.warning_once(
            formatted("{}: option {} is ignored for {} {}: only another installed "
                      "version takes {}",
                      option.source, in_quotes(option.key), manifest.id, manifest.version,
                      manifest.find_option(option.key) ? "this value" : "it"));
      }
    }
  }
  OptionSet set;
  set.reserve(merged.size());
  for (auto& [key, option] : merged) set.push_back(std::move(option));
  return set;
}

}  // namespace tenon
