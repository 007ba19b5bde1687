// What a method or a module can tell of its own service.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

/// A backend that a method was to use, and how it is now.
struct BackendState {
  std::string id;
  /// Empty if it was not admitted.
  std::string version = {};
  bool serving = false;
  /// Why it is not serving.
  std::string reason = {};
  bool isolated = false;
  /// The model's nodes that the latest placement gave it, whole or in part.
  std::vector<std::string> nodes = {};
};

struct BackendCounters {
  std::string id;
  std::string version;
  /// The regions that it has run, and the time that they took.
  uint64_t calls = 0;
  std::chrono::nanoseconds time = {};
  /// Runs that were answered without it, because its worker or device was lost.
  uint64_t fallbacks = 0;
  uint64_t worker_restarts = 0;
};

/// Each only grows.
struct Counters {
  /// Every run that has ended, in any way.
  uint64_t runs = 0;
  /// Those that ended in an error, and those that were cancelled or passed their deadline.
  uint64_t failures = 0;
  uint64_t stopped = 0;
  /// Those that were answered without some backend.
  uint64_t fallbacks = 0;
  uint64_t worker_restarts = 0;
  /// Plans that were found in the cache, and plans that had to be made.
  uint64_t plan_hits = 0;
  uint64_t plan_misses = 0;
  /// One for each id and version that has been open.
  std::vector<BackendCounters> backends = {};
};

}  // namespace tenon
