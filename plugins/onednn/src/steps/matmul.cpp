#include "steps/matmul.hpp"

#include <algorithm>

#include "steps/packing.hpp"

namespace tenon::onednn {
namespace {

bool has_contiguous_rows(const View& view) {
  return view.dims.back() == 1 || view.strides.back() == 1;
}

struct MatmulStep {
  /// So few rows would not repay packing.
  static constexpr size_t kFewRows = 3;
  static constexpr size_t kMostRows = 216;

  /// `view` has the output's leading axes.
  static Rows<const float> matrix_of(const Run& run, const View& view, size_t index) {
    size_t offset = 0;
    for (size_t axis = view.rank() - 2; axis-- > 0; index /= view.dims[axis]) {
      offset += index % view.dims[axis] * view.strides[axis];
    }
    return {run.at(view.place) + offset, static_cast<size_t>(view.strides[view.rank() - 2])};
  }

  void operator()(const Run& run) const {
    run.team.at_most(threads).run(count * across * down, [&](size_t task, size_t worker) {
      const size_t index = task / across / down;
      const Range some_rows(rows, down, task / across % down, kTileRows);
      const Range some_columns(columns, across, task % across, run.kernels.panel_width);
      const Rows<const float> b = matrix_of(run, right, index);
      compute(run.kernels, matrix_of(run, left, index).from(some_rows.begin), some_rows.size(),
              transposed ? b.from(some_columns.begin) : b.from(0, some_columns.begin),
              some_columns.size(),
              Rows<float>{run.at(output), columns}.from((index * rows) + some_rows.begin,
                                                        some_columns.begin),
              run.workspace(worker));
    });
  }

  void compute(const Kernels& kernels, Rows<const float> a, size_t height, Rows<const float> b,
               size_t width, Rows<float> result, float* panels) const {
    if (rows <= kFewRows && !transposed) {
      return kernels.multiply_unpacked({height, width, depth, a, {b.data}, result}, b.stride);
    }
    if (rows <= kFewRows || columns == 1) {
      for (size_t c = 0; c < width; ++c) {
        for (size_t r = 0; r < height; ++r)
          result.row(r)[c] = kernels.dot(a.row(r), b.row(c), depth);
      }
      return;
    }
    for (size_t c = 0; c < width; c += kernels.panel_width) {
      pack_panel(kernels, transposed ? b.from(c) : b.from(0, c), transposed, depth,
                 std::min(kernels.panel_width, width - c), panels + (c * depth));
    }
    const size_t blocks = divide_up(height, kMostRows);
    for (size_t i = 0; i < blocks; ++i) {
      const Range block(height, blocks, i, kTileRows);
      kernels.multiply(
          {block.size(), width, depth, a.from(block.begin), {panels}, result.from(block.begin)});
    }
  }

  View left;
  /// As [..., columns, depth] if transposed.
  View right;
  bool transposed;
  Place output;
  size_t count, rows, depth, columns;
  size_t threads, down, across;
};

}  // namespace

View emit_matmul(Builder& builder, const View& left, const View& right) {
  const size_t rank = std::max(left.rank(), right.rank());
  Dims dims = left.dims.padded_to(rank, 1);
  const Dims right_dims = right.dims.padded_to(rank, 1);
  for (size_t axis = 0; axis + 2 < rank; ++axis)
    dims[axis] = std::max(dims[axis], right_dims[axis]);
  const auto spread = [&](const View& view) {
    Dims all = dims;
    std::copy(view.dims.end() - 2, view.dims.end(), all.end() - 2);
    return (has_contiguous_rows(view) ? view : builder.row_major(view)).broadcast_to(all);
  };

  MatmulStep step = {};
  step.depth = static_cast<size_t>(dims.back());
  step.rows = static_cast<size_t>(dims[rank - 2]);
  step.columns = static_cast<size_t>(dims.back() = right.dims.back());
  step.count = element_count(dims) / (step.rows * step.columns);
  step.transposed =
      step.columns == 1 || (!has_contiguous_rows(right) && has_contiguous_rows(right.transposed()));
  step.left = spread(left);
  step.right = spread(step.transposed ? right.transposed() : right);
  const View output = builder.allocate(dims);
  step.output = output.place;

  // A task's panels stay in the second-level cache.
  constexpr size_t kPackedFloats = size_t{48} << 10U;
  const size_t width = builder.kernels().panel_width;
  const size_t panels = divide_up(step.columns, width);
  const size_t most = std::max<size_t>(kPackedFloats / (step.depth * width), 1);
  step.threads =
      builder.threads_for(step.count * std::max(step.rows, kTileRows) * step.columns * step.depth);
  const size_t wanted = step.threads == 1 ? 1 : divide_up(2 * step.threads, step.count);
  const bool packs = step.rows > MatmulStep::kFewRows && step.columns > 1;
  step.across = std::clamp(wanted, packs ? divide_up(panels, most) : 1, panels);
  step.down = std::min(divide_up(wanted, step.across), divide_up(step.rows, 4 * kTileRows));
  builder.emit("matmul", {step.left.place, step.right.place, step.output},
               packs ? divide_up(panels, step.across) * width * step.depth * sizeof(float) : 0,
               step);
  return output;
}

}  // namespace tenon::onednn
