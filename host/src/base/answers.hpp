// Whether two values are the same answer.
#pragma once

#include <optional>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon {

/// Under either rule, NaNs and infinities must be in the same places.
struct Tolerance {
  /// ONNX's rule: each element within `absolute + relative * |expected|`. Integers must be equal.
  double relative = 1e-3;
  double absolute = 1e-7;
  /// If set, Tenon's rule instead: within this share of the largest finite magnitude expected. 0
  /// means 1e-4 for float32 and float64, four roundings for float16 and bfloat16, and equality for
  /// other types.
  std::optional<double> share = {};

  static Tolerance same_answer(double stated = 0) { return {.share = stated}; }
};

/// "float32 [1, 3]", or "sequence of 2 tensors".
std::string type_and_shape(const Tensor& tensor);

/// Says how `actual` departs from `expected`; empty if it does not.
std::optional<std::string> departure(const Tensor& actual, const Tensor& expected,
                                     const Tolerance& tolerance);

}  // namespace tenon
