// The shaders, as C++ sees them.
#pragma once

#include <array>
#include <cstdint>
#include <tenon/plugin/span.hpp>

namespace tenon::vulkan {

using ivec2 = std::array<int32_t, 2>;
using ivec4 = std::array<int32_t, 4>;
#include "shaders/interface.h"

enum class Kernel { Elementwise, Product, Depthwise, Pool, Reduce, Normalise };

/// A kernel's storage buffers, in the order of their bindings.
enum Operand { kOperandA, kOperandB, kOperandC, kResidual, kOutput, kOperandCount };

/// Specialisation constants, in the order of their ids. Each distinct value is a pipeline.
struct Variant {
  int32_t threads = 1;
  int32_t threads_x = 1;
  int32_t threads_y = 1;
  int32_t operation = 0;
  int32_t activation = kIdentity;
  int32_t outer_rank = 0;
  /// Of A, B, C and the output.
  ivec4 access = {};
  /// Ids 10 to 13, which each shader declares for itself.
  ivec4 own = {};
};

plugin::Span<uint32_t> spirv_of(Kernel kernel, bool fp16);

}  // namespace tenon::vulkan
