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
      : services_(std::move(services)), probe_timeout_ms_(settings.probe_timeout_ms) {}

  /// A backend that is already open with these settings. It needs no admission, even if its files
  /// have changed. With `can_wait`, one that is set aside counts too, since it will be tried again.
  std::optional<PooledBackend> find(const ConfiguredPlugin& plugin, bool can_wait = false);
  /// For a plugin that passed. After a failure its verdict says why.
  std::optional<PooledBackend> open(ConfiguredPlugin& plugin);
  /// Turns a pass into a refusal for what a probe cannot know: a clash with this process's
  /// libraries, or workers that kept failing.
  void review(ConfiguredPlugin& plugin);

 private:
  struct Entry {
    std::weak_ptr<Backend> backend;
    std::string build_id;
    FileStamp stamp;
  };

  /// Why each isolated backend is set aside, and until when. Backends write here, and may outlive
  /// the pool.
  struct SetAside {
    std::mutex mutex;
    std::map<const Manifest*, std::pair<std::string, int64_t>> backends;
  };

  Refusal why_set_aside(const ConfiguredPlugin& plugin) const;
  std::shared_ptr<Backend> open_here(const ConfiguredPlugin& plugin) const;
  std::shared_ptr<Backend> open_isolated(const ConfiguredPlugin& plugin) const;

  std::shared_ptr<Services> services_;
  int64_t probe_timeout_ms_;
  std::shared_ptr<SetAside> set_aside_ = std::make_shared<SetAside>();
  /// Held while one opens, so that a device is not opened twice.
  std::recursive_mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tenon
