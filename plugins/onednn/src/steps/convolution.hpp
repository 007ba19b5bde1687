// Convolutions of any shape, as products that read their patches where the image has them.
#pragma once

#include "steps/product.hpp"

namespace tenon::onednn {

/// Images are row-major, with their channels last.
struct Convolution {
  View input;
  Window window;
  size_t groups = 1;
  /// For a plain convolution they may be computed, and are then packed in each run.
  Value weights;
  Epilogue epilogue;
  View output;
};

/// An input and a window in which `taps` neighbours along the last axis count as one.
struct JoinedTaps {
  View input;
  Window window;
  size_t taps;
};

/// Makes the input row-major. `filler` is a scalar, for any padding that is written out.
JoinedTaps join_taps(Builder& builder, const View& input, const Window& window, size_t groups,
                     const View& filler);

/// Lays the input out as suits the layer, so it may have any strides.
void emit_convolution(Builder& builder, const Convolution& convolution);

/// As one plain convolution for each position within the strides. It takes no addend.
void emit_transposed_convolution(Builder& builder, const Convolution& convolution);

}  // namespace tenon::onednn
