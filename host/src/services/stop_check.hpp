// Whether one run has been cancelled, or is past its deadline.
#pragma once

#include <atomic>
#include <tenon/run_options.hpp>
#include <thread>

namespace tenon {

/// Safe to use from any thread. Once it has said to stop, it always does.
class StopCheck {
 public:
  /// How long a run may wait for another thread before it looks again.
  static constexpr std::chrono::milliseconds kLongestWait{20};

  /// Made on the thread that called run. `options` must outlive it.
  explicit StopCheck(const RunOptions& options);

  bool should_stop() const { return may_stop_ && reason() != Reason::None; }
  /// Throws Cancelled or TimedOut if the run should stop.
  void check() const {
    if (may_stop_) raise_if_stopped();
  }
  /// False if nothing can ever stop the run.
  bool may_stop() const { return may_stop_; }

 private:
  enum class Reason { None, Cancelled, Deadline };

  Reason reason() const;
  void raise_if_stopped() const;

  const RunOptions& options_;
  bool may_stop_;
  std::thread::id caller_ = std::this_thread::get_id();
  mutable std::atomic<Reason> reason_ = Reason::None;
};

}  // namespace tenon
