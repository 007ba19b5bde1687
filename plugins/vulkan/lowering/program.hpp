// A region as kernel launches over slots of memory. Making one needs no device.
#pragma once

#include <tenon/plugin/graph.hpp>

#include "common.hpp"
#include "kernel.hpp"
#include "lowering/view.hpp"

namespace tenon::vulkan {

struct Slot {
  enum class Kind { Input, Output, Temporary, Weight };

  Kind kind = Kind::Temporary;
  int64_t elements = 0;
  uint64_t bytes = 0;
  /// An input's or a weight's source.
  Value value = {};
  /// For a weight, the elements of the constant that it holds, in order.
  View picked = {};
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
  std::array<int, kOperandCount> slots = {-1, -1, -1, -1, -1};
  int64_t groups = 0;
  /// At least the number of loop iterations that one thread makes.
  int64_t loop_steps = 0;
  /// For traces.
  std::string name = {};
};

struct Program {
  std::vector<Slot> slots;
  std::vector<Step> steps;
  /// The slot of each of the region's outputs.
  std::vector<int> outputs;
};

/// Raises Unsupported, with the reason, for what the kernels or the limits do not allow.
Program lower(const Graph& graph, const Limits& limits);

}  // namespace tenon::vulkan
