// Products of 8-bit values with constant 8-bit weights. Their sums are exact on every CPU.
#pragma once

#include "steps/integer_packing.hpp"
#include "steps/product.hpp"

namespace tenon::onednn {

struct IntegerProduct {
  /// Of int8 or uint8.
  Matrix input;
  /// One float32, or absent for 0.
  Place input_zero;
  IntegerWeights weights;
  /// One float32, or a contiguous one for each column. If absent, the output is the int32 sums.
  Place scales;
  bool scales_vary;
  /// Only with scales.
  Epilogue epilogue;
  Matrix output;
};

void emit_integer_product(Builder& builder, const IntegerProduct& product);

/// DynamicQuantizeLinear's outputs. The zero point is held as a float32.
struct DynamicQuantization {
  View bytes;
  View scale;
  View zero_point;
};

DynamicQuantization emit_dynamic_quantization(Builder& builder, const View& input);

}  // namespace tenon::onednn
