// A plugin that runs in a worker process, behind the same interface as one that runs here.
#pragma once

#include "bridge/remote/protocol.hpp"

namespace tenon {

/// The wait before a restart, which doubles with each failure in a row.
inline constexpr int64_t kFirstBackOffMs = 100;
/// After this many in a row there is no restart.
inline constexpr int kMaxWorkerFailures = 5;

struct IsolationSettings {
  /// For one call; 0 for no limit.
  int64_t timeout_ms = 0;
  /// What starting a worker may take even if `timeout_ms` is shorter.
  int64_t start_timeout_ms = 0;
  /// Told the reason when the backend is given up on.
  std::function<void(const std::string&)> on_set_aside = {};
};

Result<std::shared_ptr<Backend>> open_remote_backend(WorkerPlan plan, IsolationSettings settings,
                                                     std::shared_ptr<Services> services);

}  // namespace tenon
