// What convolutions and pools share.
#pragma once

#include <algorithm>

#include "operators/operators.hpp"
#include "steps/window.hpp"

namespace tenon::onednn {

inline Window window_of(Node node) { return kit::read_window<SpatialDims>(node); }

/// Whether a convolution is a product of each pixel's channels.
inline bool is_pointwise(Node conv) {
  const auto all_equal = [&](std::string_view attribute, int64_t wanted) {
    const plugin::Span<int64_t> list = conv.get_ints(attribute);
    return std::all_of(list.begin(), list.end(), [&](int64_t item) { return item == wanted; });
  };
  return conv.get_int("group", 1) == 1 && all_equal("kernel_shape", 1) && all_equal("strides", 1) &&
         all_equal("pads", 0);
}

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
