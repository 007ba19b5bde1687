// One model's bounded queue, and the threads that run it.
#pragma once

#include "server/batcher.hpp"
#include "server/http.hpp"
#include "server/metrics.hpp"

namespace tenon::server {

/// Runs have threads of their own, so that a request ends at its deadline even if a plugin does not
/// stop, and so that what backends keep for each thread is not kept for each connection. Safe to
/// use from any thread.
class Scheduler {
 public:
  explicit Scheduler(std::shared_ptr<RequestMetrics> metrics);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Its threads end after their runs.
  ~Scheduler() { close({}); }

  void set_limits(int64_t max_runs, int64_t max_queue);
  /// Waits for the answer, the call's deadline or the client's leaving. Throws HttpError if the
  /// queue is full.
  Outputs run(std::shared_ptr<Batcher> batcher, Call call,
              const std::function<bool()>& client_left);
  size_t waiting() const;

  /// From now on, no request waits for others to join it.
  void hurry();
  /// Only once no request waits. False if a run is still going at the deadline.
  bool close(Clock::time_point deadline);

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace tenon::server
