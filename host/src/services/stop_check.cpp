#include "services/stop_check.hpp"

#include "base/error.hpp"

namespace tenon {

StopCheck::StopCheck(const RunOptions& options)
    : options_(options),
      may_stop_(options.stop.stop_possible() || options.deadline || options.poll) {}

StopCheck::Reason StopCheck::reason() const {
  if (reason_ != Reason::None) return reason_;
  if (options_.stop.stop_requested() ||
      (options_.poll && std::this_thread::get_id() == caller_ && options_.poll())) {
    reason_ = Reason::Cancelled;
  } else if (options_.deadline && std::chrono::steady_clock::now() >= *options_.deadline) {
    reason_ = Reason::Deadline;
  }
  return reason_;
}

void StopCheck::raise_if_stopped() const {
  const Reason why = reason();
  if (why == Reason::Cancelled) raise(ErrorCode::Cancelled, "the run was cancelled");
  if (why == Reason::Deadline) raise(ErrorCode::TimedOut, "the run passed its deadline");
}

}  // namespace tenon
