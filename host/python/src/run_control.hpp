// Stopping a run from Python: RunOptions and Ctrl-C.
#pragma once

#include <chrono>
#include <optional>
#include <tenon/run_options.hpp>
#include <vector>

#include "calls.hpp"

namespace tenon::python {

/// The options of one run. Made, used and dropped with the GIL held.
class RunControl {
 public:
  /// `limits` is None, or a Stop and a deadline on the clock of time.monotonic(), or None for that.
  explicit RunControl(nb::handle limits);
  RunControl(const RunControl&) = delete;
  RunControl& operator=(const RunControl&) = delete;

  /// `positions` are among the method's `count` outputs, in any order.
  void compute_only(const std::vector<size_t>& positions, size_t count);

  /// As without_gil(), for a call that takes the options. Raises what a signal's handler raised.
  template <class Call>
  auto run(const Call& call) {
    auto result = result_without_gil([&] { return call(options_); });
    if (raised_) throw std::move(*raised_);
    if (!result) raise_error(result.error());
    return std::move(result).get();
  }

 private:
  bool handle_signals();

  RunOptions options_;
  PyThreadState* thread_ = PyThreadState_Get();
  std::chrono::nanoseconds next_look_;
  std::optional<nb::python_error> raised_;
};

}  // namespace tenon::python
