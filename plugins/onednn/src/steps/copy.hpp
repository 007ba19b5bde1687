// Steps that move elements, of any type of 8, 16 or 32 bits.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// to[r][c] = from[c][r], for `rows` by `columns` of `to`.
void transpose(Rows<const float> from, Rows<float> to, size_t rows, size_t columns);

/// The views have the same dimensions and type. Here alone, `from` may have negative strides.
void emit_copy(Builder& builder, const View& from, const View& to);

/// The view itself if it has this type. Numbers that become integers are whole and in range.
View emit_conversion(Builder& builder, const View& from, DType dtype);

/// A tensor as row-major [outer, length, inner], in the order in which it lies in memory.
struct AroundAxis {
  AroundAxis(Builder& builder, const View& view, size_t axis);

  /// Room for it with another length, laid out alike.
  View allocate(Builder& builder, int64_t new_length) const;

  Place place;
  size_t outer = 1;
  size_t length;
  size_t inner = 1;

 private:
  size_t axis_;
  Dims dims_;
  Dims order_;
};

/// Picks along one axis. `indices` are int32 or int64, count from the back if negative, and are
/// checked as the step runs. The result has the axis as long as they are.
View emit_take(Builder& builder, const View& input, size_t axis, const View& indices);

}  // namespace tenon::onednn
