// The plugins and the config of one application.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <tenon/log.hpp>
#include <tenon/options.hpp>
#include <tenon/result.hpp>
#include <vector>

namespace tenon {

/// Tenon's own version, such as "0.1.0".
TENON_API std::string_view version();

/// What is set here overrides the config file, as the command line's flags do.
struct HostOptions {
  /// If empty, TENON_CONFIG; failing that, no file.
  std::filesystem::path config_file = {};
  /// Searched before TENON_PLUGIN_PATH, the config's folders and the installation's own.
  std::vector<std::filesystem::path> plugin_dirs = {};
  /// Backend ids, each with an optional version pin: "acme@2".
  std::vector<std::string> use = {};
  std::vector<std::string> prefer = {};
  std::optional<bool> fallback = {};
  /// Options as text, "ID.KEY=VALUE", read by the type that the manifest declares.
  std::vector<std::string> set = {};
  /// 0 leaves it to the config, and then to the CPUs that this process may use.
  int threads = 0;
  /// If empty, notices and worse go to standard error.
  LogCallback log = {};
  /// Searched last, before the installation's own: for folders that a package manager adds.
  std::vector<std::filesystem::path> extra_plugin_dirs = {};
  /// Whether a backend on standby may be opened for an operator that no other knows.
  bool standby = true;
};

enum class BackendStatus {
  Available,
  Shadowed,
  Disabled,
  BadManifest,
  UnmetRequirement,
  BadLibrary,
  AbiMismatch,
  Unavailable,
  Crashed,
  TimedOut,
};

/// As `tenon backends` spells it: "bad_manifest".
TENON_API std::string_view status_name(BackendStatus status);

/// One manifest that the scan found, and what became of it.
struct BackendInfo {
  std::string id;
  std::string version;
  std::filesystem::path manifest;
  int64_t priority = 0;
  BackendStatus status = BackendStatus::Unavailable;
  /// Why it is not available.
  std::string reason;
  /// The manifest's description, and the backend's own description of its device.
  std::string description;
  std::string device;
  std::vector<OptionSpec> options;
  /// Harmless oddities, such as unknown manifest keys.
  std::vector<std::string> notes;
};

struct HostState;

/// A handle: copies share one host, and modules keep it alive. Safe to use from any thread.
class TENON_API Host {
 public:
  /// Reads the config and the manifests and checks one against the other. No plugin code runs.
  static Result<Host> open(const HostOptions& options = {});

  /// Every installed plugin, probed afresh. No plugin is mapped into this process for it.
  std::vector<BackendInfo> backends() const;
  /// `id` may carry a version pin.
  bool is_available(std::string_view id) const;
  /// Ids, in the order that they would serve.
  std::vector<std::string> available_backends() const;

  /// Reads the config and the plugin folders again, for later loads and for Module::reload().
  /// After a failure the host is as it was.
  Status rescan() const;

  /// The thread budget that this host's runs share.
  int threads() const;

  /// Records loads, regions and the backends' own events until stop_trace(), which returns them as
  /// JSON that Perfetto opens.
  void start_trace() const;
  std::string stop_trace() const;

 private:
  friend struct Access;
  explicit Host(std::shared_ptr<HostState> state) : state_(std::move(state)) {}

  std::shared_ptr<HostState> state_;
};

}  // namespace tenon
