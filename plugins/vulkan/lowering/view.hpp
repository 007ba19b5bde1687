// A tensor as strides over a slot of memory. Transposes, slices, broadcasts and most reshapes only
// change a view, and "channels last" is just the strides that a convolution gives its output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tenon/kit/strided_view.hpp>
#include <tenon/plugin/tensor.hpp>

#include "lowering/format.hpp"

namespace tenon::vulkan {

using kit::Dims;
using kit::plain_order;
/// A permutation of axes, outermost first.
using Order = Dims;

struct Place {
  /// A slot.
  int buffer = -1;
  int64_t offset = 0;
  Format format = kFloat32;
};
using View = kit::StridedView<Place>;

inline Format format_of(const View& view) { return view.place.format; }

inline int64_t product_of(const Dims& dims) {
  return static_cast<int64_t>(plugin::element_count(dims));
}

/// Row-major, from the start of its slot.
inline bool is_compact(const View& view) { return view.place.offset == 0 && view.is_row_major(); }

/// Whether the last axis can be read with aligned loads of four.
inline bool has_aligned_quads(const View& view) {
  if (view.strides.back() != 1 || view.dims.back() % 4 != 0) return false;
  for (size_t axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.dims[axis] != 1 && view.strides[axis] % 4 != 0) return false;
  }
  return view.place.offset % 4 == 0;
}

}  // namespace tenon::vulkan
