// One reading of the config and the plugin folders, and the admission of what they hold.
#pragma once

#include "catalog/method_backends.hpp"
#include "services/services.hpp"

namespace tenon {

struct BackendRequest {
  Scope scope = {};
  LoadBackendOptionsMap options = {};
  /// A program's stored backends. They go first, whatever `prefer` says; one that is missing, or
  /// that `use` leaves out, is a BackendUnavailable error that names it and the cause.
  std::vector<std::string> stored = {};
  /// For `tenon compile`: a backend with `offline_compile` opens with no device.
  bool compiling = false;
  /// Serve with exactly these, in place of any `use` or `prefer`: for tools that need a reference.
  std::optional<BackendOrder> order = {};
  /// If not 0, each backend opens in a worker of its own, with this limit unless it has one.
  int64_t trial_timeout_ms = 0;
  /// Also opens the backends that are on standby.
  bool standby = false;
};

/// Immutable but for its caches, and safe to use from any thread. Host::rescan() makes a new one.
class Catalog {
 public:
  Catalog() = default;
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;
  virtual ~Catalog() = default;

  /// Reads the environment and the config, scans, and checks the config. No plugin code runs.
  static Result<std::shared_ptr<Catalog>> open(const HostOptions& options,
                                               std::shared_ptr<Services> services);

  virtual const Config& config() const = 0;
  /// Every valid manifest, best first among those of one id.
  virtual std::span<const ManifestPtr> manifests() const = 0;

  /// Every plugin, in the order that they would serve. `fresh` ignores cached verdicts.
  virtual std::vector<BackendInfo> list(bool fresh) = 0;
  /// Why no version that matches is available; empty if one is.
  virtual Refusal why_unavailable(const BackendRef& backend) = 0;

  /// Checks the request's options, then admits and opens only what it could use. Methods that give
  /// a backend the same open-stage options share it.
  virtual Result<MethodBackends> open_backends(const BackendRequest& request) = 0;
};

}  // namespace tenon
