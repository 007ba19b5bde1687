// Typed tensors as strides over a buffer, so that transposing, slicing and most reshaping are free.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tenon/kit/dtype.hpp>
#include <tenon/kit/strided_view.hpp>

#include "engine/inline_list.hpp"

namespace tenon::onednn {

using plugin::DType;

inline constexpr size_t kHighestRank = 8;
using Dims = InlineList<int64_t, kHighestRank>;

constexpr size_t divide_up(size_t count, size_t size) { return (count + size - 1) / size; }
constexpr size_t round_up(size_t count, size_t size) { return divide_up(count, size) * size; }

inline size_t element_count(const Dims& dims) {
  return plugin::element_count({dims.begin(), dims.size()});
}
inline size_t byte_count(DType dtype, size_t elements) {
  return divide_up(elements * kit::bit_width(dtype), 8);
}

/// How unsigned bytes stand for other numbers: (byte - zero) * scale. The default one is absent.
struct Coding {
  float scale = 0;
  float zero = 0;

  explicit operator bool() const { return scale != 0; }
  friend bool operator==(const Coding& a, const Coding& b) {
    return a.scale == b.scale && a.zero == b.zero;
  }
};

/// An address that is known only when the program runs. The default one is absent.
struct Place {
  int buffer = -1;
  DType dtype = DType::Float32;
  /// In elements, as all offsets and strides are.
  int64_t offset = 0;
  Coding coding = {};

  explicit operator bool() const { return buffer >= 0; }
};

/// Rows whose elements are adjacent.
struct Matrix {
  Place place;
  size_t rows = 0;
  size_t columns = 0;
  size_t stride = 0;
};

/// No stride is negative.
using View = kit::StridedView<Place, Dims>;

/// Empty if the elements would have to move.
inline std::optional<Matrix> as_matrix(const View& view, size_t columns) {
  const size_t rows = element_count(view.dims) / columns;
  if (view.is_row_major()) return Matrix{view.place, rows, columns, columns};
  const auto flat = view.reshaped({static_cast<int64_t>(rows), static_cast<int64_t>(columns)});
  if (!flat || (columns > 1 && flat->strides[1] != 1)) return std::nullopt;
  return Matrix{view.place, rows, columns, static_cast<size_t>(flat->strides[0])};
}

using kit::inverse_order;
using kit::permute;
inline Dims plain_order(size_t rank) { return kit::plain_order<Dims>(rank); }
inline Dims order_with_last(size_t rank, size_t axis) {
  return kit::order_with_last<Dims>(rank, axis);
}

}  // namespace tenon::onednn
