// Convolutions of any shape, as products that read their patches where the image has them.
#pragma once

#include "steps/product.hpp"

namespace tenon::onednn {

/// Images are row-major, with their channels last.
struct Convolution {
  View input;
  Window window;
  size_t groups = 1;
  Value weights;
  Epilogue epilogue;
  View output;
};

/// Lays the input out as suits the layer, so it may have any strides.
void emit_convolution(Builder& builder, const Convolution& convolution);

/// As one plain convolution for each position within the strides. It takes no addend.
void emit_transposed_convolution(Builder& builder, const Convolution& convolution);

}  // namespace tenon::onednn
