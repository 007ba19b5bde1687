// Tries a new version of a method in workers of its own, before it takes any traffic.
#pragma once

#include <functional>

#include "runtime/method_state.hpp"

namespace tenon {

using MethodPtr = std::shared_ptr<MethodState>;

struct CanaryRequest {
  MethodLoad load;
  /// The version that is serving. Null at a first load.
  MethodState* old = nullptr;
  /// Loads a method with the module's run-stage options, and makes no plan.
  std::function<MethodPtr(const MethodLoad&)> make;
};

struct PassedVersion {
  /// Planned for the shapes last used.
  MethodPtr method;
  /// The recorded cases that it passed.
  size_t cases = 0;
  /// What could not be tried, if anything.
  std::string note = {};
};

/// Throws the reason if the new version is refused. None of its plugins' code then runs here.
PassedVersion pass_canary(const CanaryRequest& request);

}  // namespace tenon
