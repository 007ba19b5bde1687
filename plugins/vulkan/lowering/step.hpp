// Turns views into a kernel's parameters.
#pragma once

#include <limits>

#include "lowering/program.hpp"

namespace tenon::vulkan {

/// A, B, C and the output.
using Operands = std::array<View, 4>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Activation {
  int function = kIdentity;
  float alpha = 0;
  float beta = 0;
};

/// Of the first `count` axes, which all operands share, drops those of size 1 and joins those that
/// are evenly spaced in every operand. Returns how many are left.
size_t merge_axes(Operands& operands, size_t count);

/// A step that walks the first `outer_rank` axes, and quads along each operand's last axis.
Step make_step(Kernel kernel, Operands operands, size_t outer_rank, Activation activation = {});

void set_threads(Step& step, int x, int y);
/// The size of a workgroup where nothing else decides it: a power of two.
int usual_threads(const Limits& limits);
/// Sizes the launch so that each of `count` items has a thread.
void deal_to_threads(Step& step, int64_t count, const Limits& limits);

}  // namespace tenon::vulkan
