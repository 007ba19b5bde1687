// A region as kernel launches over slots of memory. Making one needs no device.
#pragma once

#include <tenon/plugin/graph.hpp>

#include "common.hpp"
#include "kernel.hpp"
#include "lowering/weight.hpp"

namespace tenon::vulkan {

struct Slot {
  enum class Kind { Input, Output, Temporary, Weight, Faults };

  Kind kind = Kind::Temporary;
  int64_t elements = 0;
  Format format = kFloat32;
  WeightPtr weight = {};
  uint64_t bytes = 0;
  /// The first and last steps that use it; -1 if none does, and it then gets no memory.
  int first_step = -1;
  int last_step = -1;

  bool is_used_as(Kind wanted) const { return kind == wanted && last_step >= 0; }
};

/// One launch of a kernel.
struct Step {
  Kernel kernel = Kernel::Elementwise;
  Variant variant = {};
  Parameters parameters = {};
  /// By Operand; -1 where absent.
  std::array<int, kOperandCount> slots = {-1, -1, -1, -1, -1, -1, -1, -1};
  int64_t groups = 0;
  /// At least the number of loop iterations that one thread makes.
  int64_t loop_steps = 0;
  /// Roughly its time, in multiply-adds.
  int64_t work = 0;
  /// It copies a cache from A to the output, and is left out where the two are the same memory.
  bool keeps_cache = false;
  /// For traces and faults.
  std::string name = {};
};

struct Program {
  std::vector<Slot> slots;
  std::vector<Step> steps;
  /// The slot of each of the region's inputs and outputs; -1 for one that no step touches.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// The slot of its Fault; -1 if no step can report one.
  int faults = -1;
};

/// Raises Unsupported, with the reason, for what the kernels or the limits do not allow.
Program lower(const Graph& graph, const Limits& limits);

}  // namespace tenon::vulkan
