#include "steps/reduce.hpp"

#include <algorithm>

#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

/// Reduces the middle axis of [outer, count, inner].
struct ReduceStep {
  static constexpr size_t kColumns = 256;
  static constexpr size_t kWorthSharing = 65536;

  void operator()(const Run& run) const {
    const size_t parts = divide_up(inner, kColumns);
    if (outer * parts == 1 && count * inner >= kWorthSharing) return reduce_by_pieces(run);
    for_each_row(run.team, outer * parts, count * inner / parts, [&](size_t index) {
      const size_t first = index % parts * kColumns;
      reduce(run.kernels, {run.at(input) + (index / parts * count * inner) + first, inner}, count,
             factor(), run.at(output) + (index / parts * inner) + first,
             std::min(kColumns, inner - first));
    });
  }

  float factor() const { return reduction == Reduction::Mean ? 1 / static_cast<float>(count) : 1; }

  /// The number of pieces is fixed, so that the rounding depends on no thread count.
  void reduce_by_pieces(const Run& run) const {
    constexpr size_t kPieces = 8;
    float partial[kPieces * kColumns];
    run.team.run(kPieces, [&](size_t piece, size_t /*worker*/) {
      const Range rows(count, kPieces, piece);
      float own[kColumns];
      reduce(run.kernels, {run.at(input) + (rows.begin * inner), inner}, rows.size(), 1, own,
             inner);
      std::copy_n(own, inner, partial + (piece * inner));
    });
    reduce(run.kernels, {partial, inner}, kPieces, factor(), run.at(output), inner);
  }

  void reduce(const Kernels& kernels, Rows<const float> from, size_t rows, float weight, float* to,
              size_t columns) const {
    if (inner == 1) {
      *to = reduction == Reduction::Largest ? kernels.largest(from.data, rows)
                                            : kernels.sum(from.data, rows) * weight;
    } else if (reduction == Reduction::Largest) {
      std::copy_n(from.data, columns, to);
      for (size_t r = 1; r < rows; ++r) {
        kernels.combine(Arithmetic::Larger, to, true, from.row(r), true, to, columns);
      }
    } else {
      kernels.sum_rows(from, rows, &weight, false, to, columns);
    }
  }

  Reduction reduction;
  Place input;
  Place output;
  size_t outer, count, inner;
};

}  // namespace

View emit_reduction(Builder& builder, Reduction reduction, const View& input, Axes axes) {
  // The reduced axes are brought together where the first of them lies, which is mostly no change.
  const auto is_reduced = [&](int64_t axis) { return axes[axis] && input.dims[axis] > 1; };
  const Dims given = input.memory_order();
  const int64_t* first = std::find_if(given.begin(), given.end(), is_reduced);
  if (first == given.end()) return input;
  Dims order(given.begin(), first);
  const size_t outer = element_count(permute(input.dims, order));
  for (const bool reduced : {true, false}) {
    for (const int64_t* axis = first; axis != given.end(); ++axis) {
      if (is_reduced(*axis) == reduced) order.push_back(*axis);
    }
  }
  Dims kept = input.dims;
  for (const int64_t axis : order) kept[axis] = is_reduced(axis) ? 1 : kept[axis];

  const View result = builder.allocate(kept, order);
  const ReduceStep step = {
      reduction, builder.row_major(input.permuted(order)).place,  result.place,
      outer,     element_count(input.dims) / element_count(kept), element_count(kept) / outer};
  builder.emit("reduce", {step.input, step.output}, 0, step);
  return result;
}

}  // namespace tenon::onednn
