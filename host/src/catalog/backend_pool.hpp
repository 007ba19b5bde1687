// The last step of admission: loading and opening, once for all the methods that can share.
#pragma once

#include <map>

#include "bridge/backend.hpp"
#include "catalog/admission.hpp"

namespace tenon {

struct PooledBackend {
  std::shared_ptr<Backend> backend;
  std::string build_id;
};

/// Does not keep a backend open. Thread-safe.
class BackendPool {
 public:
  BackendPool(std::shared_ptr<Services> services, const HostSettings& settings)
      : services_(std::move(services)), start_timeout_ms_(settings.probe_timeout_ms) {}

  /// One that is open already in just this way. It needs no admission, whatever has since become of
  /// its files.
  std::optional<PooledBackend> find(const ConfiguredPlugin& plugin);
  /// For a plugin that passed. After a failure its verdict says why.
  std::optional<PooledBackend> open(ConfiguredPlugin& plugin);
  /// Turns a pass into a refusal for what a probe cannot know: a clash with this process's
  /// libraries, or workers that kept failing.
  void review(ConfiguredPlugin& plugin);

 private:
  struct Entry {
    std::weak_ptr<Backend> backend;
    std::string build_id;
  };

  /// The reasons why isolated backends were given up on, by manifest. Backends write here, and may
  /// outlive the pool.
  struct SetAside {
    std::mutex mutex;
    std::map<const Manifest*, std::string> reasons;
  };

  Refusal why_set_aside(const ConfiguredPlugin& plugin) const;
  Result<std::shared_ptr<Backend>> open_here(const ConfiguredPlugin& plugin) const;
  Result<std::shared_ptr<Backend>> open_isolated(const ConfiguredPlugin& plugin) const;

  std::shared_ptr<Services> services_;
  int64_t start_timeout_ms_;
  std::shared_ptr<SetAside> set_aside_ = std::make_shared<SetAside>();
  /// Held while one opens, so that a device is not opened twice.
  std::recursive_mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tenon
