// Which backends a load asks for, and which installed version serves each.
#pragma once

#include "catalog/backend_pool.hpp"
#include "catalog/catalog.hpp"

namespace tenon {

/// One backend id that a load could use.
struct WantedBackend {
  /// In the order that they are offered nodes.
  enum class Role {
    /// In `use` or `prefer`, or stored in the program.
    Named,
    ByPriority,
    PlacedOnly,
    Fallback,
    Standby,
    /// Offered no node: the fallback when that is off, and in a listing whatever `use` leaves out.
    Unused,
  };

  std::string id;
  Role role = Role::Named;
  /// A version may match any of them; none means every version.
  std::vector<std::string> pins = {};
  bool stored = false;
  bool required = false;

  bool allows(const Manifest& manifest) const;
  /// "acme@2".
  std::string text() const;
};

/// The plugins that a scan found, and the means to admit and open them.
struct InstalledPlugins {
  Config config;
  /// As scan_plugin_folders() orders them.
  std::vector<ScannedPlugin> scanned;
  Admission admission;
  BackendPool pool;
  const Logger& log;

  std::span<const ScannedPlugin> versions_of(std::string_view id) const;
  ConfiguredPlugin configure(const ScannedPlugin& found, const BackendRequest& request) const;
  /// Why no installed version is one that `wanted` allows.
  std::string why_not_installed(const WantedBackend& wanted) const;
};

/// Why a backend with TENON_BACKEND_ONLY_WHEN_NAMED does not serve.
inline constexpr std::string_view kOnlyWhenNamed =
    R"(this device is seldom quicker than the CPU, so it serves only where "use", "prefer" or )"
    R"("place" names it; `tenon tune` measures it)";

enum class Reach { Usual, WithStandby, Everything };

/// The named ones in their order, then the rest. `Everything` adds the backends that no load would
/// use. Throws if `use` leaves out a stored backend.
std::vector<WantedBackend> wanted_backends(const InstalledPlugins& installed,
                                           const BackendOrder& order,
                                           std::span<const std::string> stored, Reach reach);

/// Whether `a`, served at `a_priority`, is offered nodes before `b`. Named ones compare equal.
bool serves_before(const WantedBackend& a, int64_t a_priority, const WantedBackend& b,
                   int64_t b_priority);

/// Throws BackendUnavailable if a backend that is required or stored cannot serve.
MethodBackends select_backends(InstalledPlugins& installed, const BackendRequest& request);

}  // namespace tenon
