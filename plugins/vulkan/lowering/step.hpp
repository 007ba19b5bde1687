// Turns views into a kernel's parameters.
#pragma once

#include <limits>

#include "lowering/program.hpp"

namespace tenon::vulkan {

/// A, B, C and the output.
using Operands = std::array<View, 4>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// The Step::work of moving one element through memory.
inline constexpr int64_t kElementWork = 32;

struct Activation {
  int function = kIdentity;
  float alpha = 0;
  float beta = 0;
};

/// A step that walks the first `outer_rank` axes as they are, and quads along each operand's last.
Step make_exact_step(Kernel kernel, const Operands& operands, size_t outer_rank,
                     Activation activation = {});
/// The same, with as few outer axes as the strides allow.
Step make_step(Kernel kernel, Operands operands, size_t outer_rank, Activation activation = {});

enum class Grain { Quad, Element };
/// A step with a thread for each quad or element of the output, in the order of its memory. The
/// inputs broadcast to it.
Step make_flat_step(Kernel kernel, const Operands& operands, Grain grain, const Limits& limits,
                    Activation activation = {});

/// Gives a step one of D, E and F, unless the view is absent. Its offset is not passed on.
void attach(Step& step, Operand operand, const View& view);

void set_threads(Step& step, int x, int y);
/// The size of a workgroup where nothing else decides it: a power of two.
int usual_threads(const Limits& limits);
/// Sizes the launch so that each of `count` items has a thread.
void deal_to_threads(Step& step, int64_t count, const Limits& limits);

}  // namespace tenon::vulkan
