// What every file of the plugin uses.
#pragma once

#include <cstdint>
#include <string>
#include <tenon/plugin/result.hpp>

namespace tenon::vulkan {

using namespace plugin;

/// The ABI border turns these into the call's code and message.
[[noreturn]] inline void raise(Code code, std::string message) {
  throw Failure(fail(std::move(message), code));
}

/// Declines the match that is being checked, unless `condition` holds.
inline void require(bool condition, const char* reason) {
  if (!condition) raise(Code::Unsupported, reason);
}

template <class T>
constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return divide_up(value, multiple) * multiple;
}

inline constexpr uint64_t kMiB = 1 << 20;

inline std::string size_text(uint64_t bytes) {
  return bytes % kMiB == 0 ? std::to_string(bytes / kMiB) + " MiB"
                           : std::to_string(bytes) + " bytes";
}

/// What kernels and memory are sized by.
struct Limits {
  uint64_t max_binding_bytes = 0;
  uint64_t max_allocation_bytes = 0;
  uint64_t binding_alignment = 0;
  /// The device's heap, or memory_limit_mb if that is less, and how a message names it.
  uint64_t memory_bytes = 0;
  std::string memory_name;
  int64_t max_groups = 0;
  int max_threads = 0;
  int shared_bytes = 0;
  /// The loop iterations of one thread; 0 for no limit.
  int64_t max_loop_steps = 0;
  /// Runs on the CPU.
  bool software = false;
  /// The size of a subgroup, if products are to shuffle their operands within one; else 0.
  int shuffle_lanes = 0;
  /// Whether float32 weights and intermediates are stored in 16 bits.
  bool fp16 = false;
  /// The most Step::work in one submission.
  int64_t submission_work = 0;
};

}  // namespace tenon::vulkan
