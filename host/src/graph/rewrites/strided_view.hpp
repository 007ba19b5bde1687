// Looks back through reshapes and transposes to where a tensor's elements came from.
#pragma once

#include "graph/rewrites/rewriter.hpp"

namespace tenon::rewrites {

/// All the elements of `source`, in another shape and order. For plans only.
struct StridedView {
  ValueId source;
  /// No dimension is 0.
  Shape shape;
  /// In elements of `source`; meaningless where a dimension is 1.
  Shape strides;
  /// What it has looked through.
  Nodes passed = {};

  /// The elements of `source` in their own order.
  static StridedView dense(ValueId source, Shape shape);

  StridedView transposed(std::span<const int64_t> order) const;
  bool is_dense() const;
  /// Moves to the input of the reshape or transpose that made `source`. False, with nothing
  /// changed, if there is none or strides cannot describe the result.
  bool step_back(const Rewriter& rewriter);
};

/// More than any exporter needs. It keeps rewriting linear.
inline constexpr int kLongestLookBack = 8;

}  // namespace tenon::rewrites
