// What convolutions and pools share.
#pragma once

#include "operators/operators.hpp"
#include "steps/window.hpp"

namespace tenon::onednn {

inline Window window_of(Node node) { return kit::read_window<SpatialDims>(node); }

inline Verdict check_spatial_axes(Node node) {
  const int rank = node.input(0).rank();
  return rank >= 3 && rank <= 5 ? accept() : decline("it has not one, two or three spatial axes");
}

/// Whether the product of an attribute's numbers, each below 2^31, is more than `limit`.
inline bool multiplies_past(plugin::Span<int64_t> list, int64_t limit) {
  int64_t product = 1;
  for (const int64_t item : list) product = std::min(product * item, limit + 1);
  return product > limit;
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
