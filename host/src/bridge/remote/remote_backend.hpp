// A plugin that runs in a worker process, behind the same interface as one that runs here.
#pragma once

#include "bridge/remote/protocol.hpp"

namespace tenon {

/// The wait before a restart, which doubles with each failure in a row.
inline constexpr int64_t kFirstBackOffMs = 100;
/// After this many in a row the backend is set aside: the wait is then `retry_ms`.
inline constexpr int kMaxWorkerFailures = 5;
/// That wait doubles with each further failure, at most this often.
inline constexpr int kMaxRetryDoublings = 5;

struct IsolationSettings {
  /// For one call; 0 for no limit.
  int64_t timeout_ms = 0;
  /// For starting a worker and opening its backend; 0 for no limit.
  int64_t start_timeout_ms = 0;
  int64_t retry_ms = 0;
  /// Told why the backend is set aside, and until when, as now_ns() counts.
  std::function<void(const std::string& reason, int64_t until_ns)> on_set_aside = {};
  /// If so, its first failure is final.
  bool on_trial = false;
};

/// Throws if the first worker does not open the backend.
std::shared_ptr<Backend> open_remote_backend(WorkerPlan plan, IsolationSettings settings,
                                             std::shared_ptr<Services> services);

}  // namespace tenon
