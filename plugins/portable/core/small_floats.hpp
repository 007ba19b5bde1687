// Floating-point formats of 16 bits and fewer.
#pragma once

#include "core/basics.hpp"

namespace tenon::portable {

/// Cast's attributes, which only the 8-bit floats heed.
struct Rounding {
  enum class Mode { Up, Down, Nearest };

  bool saturate = true;
  Mode exponent_mode = Mode::Up;
};

float decode_small_float(DType dtype, uint32_t code);
/// Rounds to nearest, ties to even.
uint32_t encode_small_float(DType dtype, double value, Rounding rounding);

}  // namespace tenon::portable
