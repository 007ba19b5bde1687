#include "run_control.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace tenon::python {
namespace {

// Each look takes the GIL, which another busy thread keeps for 5 ms.
constexpr std::chrono::milliseconds kLookEvery(50);
// Later deadlines would overflow the clock's nanoseconds.
constexpr double kLatestSeconds = 9e9;

// A few nanoseconds to read, and exact to a tick of the scheduler.
std::chrono::nanoseconds coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

RunControl::RunControl(nb::handle limits) : next_look_(coarse_now() + kLookEvery) {
  options_.poll = [this] { return handle_signals(); };
  if (limits.is_none()) return;
  options_.stop = nb::cast<const std::stop_source&>(nb::object(limits[0])).get_token();
  if (limits[1].is_none()) return;
  using Clock = std::chrono::steady_clock;
  const std::chrono::duration<double> seconds(
      std::clamp(nb::cast<double>(limits[1]), 0.0, kLatestSeconds));
  options_.deadline = Clock::time_point(std::chrono::duration_cast<Clock::duration>(seconds));
}

void RunControl::compute_only(const std::vector<size_t>& positions, size_t count) {
  std::vector<size_t>& outputs = options_.outputs = positions;
  std::ranges::sort(outputs);
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
  if (outputs.size() == count) outputs.clear();
}

bool RunControl::handle_signals() {
  if (raised_) return true;
  if (coarse_now() < next_look_) return false;
  // Python handles signals on the main thread alone.
  if (gettid() != getpid()) {
    next_look_ = std::chrono::nanoseconds::max();
    return false;
  }
  take_gil(thread_);
  if (PyErr_CheckSignals() != 0) raised_.emplace();
  PyEval_SaveThread();
  next_look_ = coarse_now() + kLookEvery;
  return raised_.has_value();
}

}  // namespace tenon::python
