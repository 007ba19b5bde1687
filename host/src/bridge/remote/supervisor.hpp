// Keeps a worker running for an isolated backend: restarts it, after a wait that grows with each
// failure.
#pragma once

#include "base/error.hpp"
#include "bridge/remote/remote_backend.hpp"
#include "bridge/remote/session.hpp"
#include "services/tally.hpp"

namespace tenon {

using WorkerSessionPtr = std::shared_ptr<WorkerSession>;

/// Thread-safe.
class Supervisor {
 public:
  /// Starts the first worker, and throws if its backend does not open.
  Supervisor(WorkerPlan plan, IsolationSettings settings, std::shared_ptr<Services> services);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { restart_count_->closed = true; }

  const BackendTraits& traits() const { return traits_; }
  bool usable() const;
  uint64_t losses() const { return losses_; }
  std::string why_unusable() const;
  std::shared_ptr<const RestartCount> restart_count() const { return restart_count_; }

  /// Calls `work(session)`, which may throw, with a running worker. If the worker is lost
  /// meanwhile, the error says why it was.
  template <class Work>
  Status with_worker(const Work& work) {
    WorkerSessionPtr session;
    try {
      session = running_session();
      work(session);
      return {};
    } catch (const std::exception&) {
      return handle_failure(session, current_error());
    }
  }

  /// The worker has got through a whole run, so the count of failures in a row starts again.
  void note_healthy(const WorkerSessionPtr& session);
  /// For a failure that no caller will report.
  void warn(const Error& error) const;

 private:
  WorkerSessionPtr start(BackendTraits& traits) const;
  WorkerSessionPtr running_session();
  Error handle_failure(const WorkerSessionPtr& session, Error error);
  void count_failure(const Error& cause);

  WorkerPlan plan_;
  IsolationSettings settings_;
  std::shared_ptr<Services> services_;
  /// So that a restart runs the code that was admitted, whatever has taken its name since.
  FileDescriptor library_;
  BackendTraits traits_;

  mutable std::recursive_mutex mutex_;  // the log's callback is called under it
  WorkerSessionPtr session_;
  Error last_failure_;
  /// In a row, and in all.
  std::atomic<int> failures_ = 0;
  std::atomic<uint64_t> losses_ = 0;
  std::shared_ptr<RestartCount> restart_count_ = std::make_shared<RestartCount>();
  /// As now_ns() counts; 0 while a worker runs.
  std::atomic<int64_t> restart_at_ = 0;
};

}  // namespace tenon
