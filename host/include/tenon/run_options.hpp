// What a caller may ask of one run.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

namespace tenon {

/// A run looks at the first three between steps and loop trips, and offers them to its backends.
/// One that stops leaves the method usable.
struct RunOptions {
  /// A request on it ends the run with ErrorCode::Cancelled.
  std::stop_token stop = {};
  /// Passing it ends the run with ErrorCode::TimedOut.
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// Returning true cancels the run. Called often, and only on the thread that called run, as an
  /// interpreter's signal handlers need.
  std::function<bool()> poll = {};
  /// The outputs to compute, as indices into meta().outputs(); all of them if it is empty. The
  /// others come back default-constructed.
  std::vector<size_t> outputs = {};
};

}  // namespace tenon
