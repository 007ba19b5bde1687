#include <algorithm>

#include "base/error.hpp"
#include "catalog/selection.hpp"

namespace tenon {

bool WantedBackend::allows(const Manifest& manifest) const {
  return pins.empty() || manifest.version.empty() ||
         std::ranges::any_of(
             pins, [&](const auto& pin) { return version_matches(manifest.version, pin); });
}

std::string WantedBackend::text() const {
  std::vector<std::string> names;
  names.reserve(pins.size());
  for (const std::string& pin : pins) names.push_back(BackendRef{id, pin}.text());
  return names.empty() ? id : join(names, " or ");
}

std::span<const ScannedPlugin> InstalledPlugins::versions_of(std::string_view id) const {
  const auto id_of = [](const ScannedPlugin& one) -> std::string_view { return one.manifest->id; };
  const auto range = std::ranges::equal_range(scanned, id, {}, id_of);
  return {range.begin(), range.end()};
}

ConfiguredPlugin InstalledPlugins::configure(const ScannedPlugin& found,
                                             const BackendRequest& request) const {
  const Manifest& manifest = *found.manifest;
  if (found.fault) return {&found};
  ConfiguredPlugin plugin = {&found, config.backend(manifest, request.scope)};
  if (plugin.settings.enabled) {
    plugin.options = config.options(manifest, request.scope, request.options, log);
  }
  plugin.compile_only = request.compiling && manifest.offline_compile;
  plugin.trial_timeout_ms = request.trial_timeout_ms;
  return plugin;
}

std::string InstalledPlugins::why_not_installed(const WantedBackend& wanted) const {
  std::vector<std::string> names;
  for (const ScannedPlugin& other : versions_of(wanted.id))
    names.push_back(label_of(*other.manifest));
  if (!names.empty()) return "that version is not installed; this machine has " + join(names);
  for (const ScannedPlugin& other : scanned) names.push_back(other.manifest->id);
  const size_t unreadable = versions_of("").size();
  return formatted("it is not installed{}{}",
                   unreadable == 0 ? ""
                                   : formatted(" ({} could not be read: see `tenon backends`)",
                                               counted(unreadable, "manifest")),
                   did_you_mean(wanted.id, names));
}

std::vector<WantedBackend> wanted_backends(const InstalledPlugins& installed,
                                           const BackendOrder& order,
                                           std::span<const std::string> stored, Reach reach) {
  using Role = WantedBackend::Role;
  std::vector<WantedBackend> list;
  const auto find_or_add = [&](std::string_view id, Role role) -> WantedBackend& {
    const auto found = std::ranges::find(list, id, &WantedBackend::id);
    return found != list.end() ? *found : list.emplace_back(WantedBackend{std::string(id), role});
  };
  const auto role_unless_named = [&](std::string_view id, Role otherwise) {
    if (id == kFallbackId) return order.fallback ? Role::Fallback : otherwise;
    if (order.exclusive) return otherwise;
    const auto versions = installed.versions_of(id);
    if (versions.empty() || !versions[0].manifest->standby) return Role::ByPriority;
    return reach == Reach::Usual ? otherwise : Role::Standby;
  };

  const auto is_installed = [&](const BackendRef& backend) {
    const WantedBackend pinned{backend.id, Role::Named, {backend.pin}};
    return std::ranges::any_of(installed.versions_of(backend.id), [&](const ScannedPlugin& one) {
      return pinned.allows(*one.manifest);
    });
  };

  for (const std::string& id : stored) {
    const bool used =
        std::ranges::find(order.backends, id, &BackendRef::id) != order.backends.end() ||
        std::ranges::any_of(order.place,
                            [&](const PlaceRule& rule) { return rule.backend.id == id; });
    if (order.exclusive && !used && role_unless_named(id, Role::Unused) == Role::Unused) {
      raise(ErrorCode::BackendUnavailable,
            "the program was compiled for backend {}, which \"use\" leaves out", in_quotes(id));
    }
    // The fallback stays last even if it is stored, or it would take every node of a new shape.
    if (id != kFallbackId || !order.fallback) find_or_add(id, Role::Named).stored = true;
  }
  for (const BackendRef& backend : order.backends) {
    WantedBackend& named = find_or_add(backend.id, Role::Named);
    named.required = order.exclusive;
    if (named.stored && !named.required && !backend.pin.empty() && !is_installed(backend)) {
      installed.log.warning_once(formatted(
          "backend {} is preferred, but that version is not installed", in_quotes(backend.text())));
    } else {
      named.pins.push_back(backend.pin);
    }
  }
  for (const PlaceRule& rule : order.place) {
    WantedBackend& placed =
        find_or_add(rule.backend.id, role_unless_named(rule.backend.id, Role::PlacedOnly));
    // If the pinned version is missing, the installed one must still serve the other nodes.
    if (placed.role != Role::Named && !rule.backend.pin.empty() &&
        (placed.role == Role::PlacedOnly || is_installed(rule.backend))) {
      placed.pins.push_back(rule.backend.pin);
    }
  }
  find_or_add(kFallbackId, role_unless_named(kFallbackId, Role::Unused)).stored =
      std::ranges::find(stored, kFallbackId) != stored.end();
  for (const ScannedPlugin& scanned : installed.scanned) {
    const Role role = role_unless_named(scanned.manifest->id, Role::Unused);
    if (!scanned.manifest->id.empty() && (reach == Reach::Everything || role != Role::Unused)) {
      find_or_add(scanned.manifest->id, role);
    }
  }
  return list;
}

bool serves_before(const WantedBackend& a, int64_t a_priority, const WantedBackend& b,
                   int64_t b_priority) {
  if (a.role != b.role) return a.role < b.role;
  return a.role != WantedBackend::Role::Named && a_priority > b_priority;
}

}  // namespace tenon
