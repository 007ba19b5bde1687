// Products and convolutions of 8-bit values and constant 8-bit weights. Their sums are exact on
// every CPU.
#pragma once

#include <optional>

#include "steps/byte_packing.hpp"
#include "steps/product.hpp"

namespace tenon::onednn {

struct ByteLayer {
  /// uint8, with the channels last.
  View input;
  /// One uint8, and one float32 or none.
  Place input_zero;
  Place input_scale = {};
  ByteWeights weights = {};
  /// One float32, or a contiguous one for each feature. If absent, the output is the int32 sums.
  Place scales = {};
  bool scales_vary = false;
  /// The constant that `scales` are, if they are fixed.
  Value fixed_scales = {};
  /// Weights, an int32 constant that is added to the sums, or omitted.
  Value bias = {};

  /// Rows of pixels, of the output's type. The addend may be absent.
  Matrix output = {};
  Matrix addend = {};
  /// For an output of floats.
  Activation activation = {};
  /// For one of bytes. The table, if there is one, comes last.
  Requantization requantization = {};
  const uint8_t* table = nullptr;
};

void emit_byte_product(Builder& builder, const ByteLayer& layer);

/// `output_dims` have the channels last.
void emit_byte_convolution(Builder& builder, const ByteLayer& layer, const Window& window,
                           const Dims& output_dims);

}  // namespace tenon::onednn
