// What convolutions and pools share.
#pragma once

#include "operators/operators.hpp"
#include "steps/window.hpp"

namespace tenon::onednn {

inline Window window_of(Node node) {
  const plugin::Span<int64_t> pads = node.get_ints("pads");
  const int64_t* middle = pads.begin() + (pads.size() / 2);
  return {node.get_ints("kernel_shape").to_vector(), node.get_ints("strides").to_vector(),
          node.get_ints("dilations").to_vector(), Dims(pads.begin(), middle),
          Dims(middle, pads.end())};
}

/// oneDNN needs every window to hold a pixel of the input.
inline Verdict check_window(Node node, const Window& window) {
  const int rank = node.input(0).rank();
  if (rank < 3 || rank > 5) return decline("it has not one, two or three spatial axes");
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    if (std::min(window.before[axis], window.after[axis]) < 0) return decline("a pad is negative");
    if (std::max(window.before[axis], window.after[axis]) >= window.extent(axis)) {
      return decline("a pad is as wide as the kernel");
    }
  }
  return accept();
}

/// The dimensions of an [N, C, ...] value, as [N, ..., C].
inline Dims pixel_dims(Value value) {
  return permute(dims_of(value), order_with_last(value.rank(), 1));
}

/// Defines an [N, C, ...] value by its pixels.
inline void define_by_pixels(Builder& builder, Value value, const View& pixels) {
  const View shaped = builder.reshaped(pixels, pixel_dims(value));
  builder.define(value, shaped.permuted(inverse_order(order_with_last(value.rank(), 1))));
}

}  // namespace tenon::onednn
