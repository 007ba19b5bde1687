// The shaders, as C++ sees them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tenon::vulkan {

using ivec2 = std::array<int32_t, 2>;
using ivec4 = std::array<int32_t, 4>;
#include "shaders/interface.h"

enum class Kernel {
  Attention,
  Blocks,
  Cache,
  Depthwise,
  Elementwise,
  Gather,
  Integer,
  IntegerProduct,
  Normalise,
  Overlap,
  Pool,
  Product,
  Reduce,
  Scan,
  ShuffledIntegerProduct,
  ShuffledProduct
};

/// A kernel's storage buffers, in the order of their bindings.
enum Operand {
  kOperandA,
  kOperandB,
  kOperandC,
  kOperandD,
  kOperandE,
  kOperandF,
  kOutput,
  kFaults,
  kOperandCount
};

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
  /// By Operand.
  std::array<int32_t, kFaults> formats = {};
};

/// A driver may assume that there are no NaNs or infinities unless the module asks it to keep them,
/// which needs VK_KHR_shader_float_controls.
std::vector<uint32_t> spirv_of(Kernel kernel, bool preserves_special_values);

}  // namespace tenon::vulkan
