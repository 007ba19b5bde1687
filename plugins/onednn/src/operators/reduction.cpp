#include "operators/reduction.hpp"

#include <algorithm>

namespace tenon::onednn {
namespace {

/// Calls `visit(row)` for each row, in tasks large enough to be worth a thread.
template <class Visit>
void for_each_row(const Run& run, size_t rows, size_t row_size, const Visit& visit) {
  constexpr size_t kTaskElements = 8192;
  const size_t tasks = std::clamp<size_t>(rows * row_size / kTaskElements, 1, rows);
  run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
    const Range range(rows, tasks, task);
    for (size_t row = range.begin; row < range.end; ++row) visit(row);
  });
}

void lower_softmax(Builder& builder, Node node) {
  const View& given = builder.view(node.input(0));
  const Dims order = order_with_last(given.rank(), static_cast<size_t>(node.get_int("axis")));
  const View moved = given.permuted(order);
  const Matrix input = builder.matrix(moved, static_cast<size_t>(moved.dims.back()));
  const View result = builder.allocate(moved.dims);
  const Matrix output = *result.as_matrix(input.columns);
  builder.emit("softmax", {input.place, output.place}, 0, [=](const Run& run) {
    for_each_row(run, input.rows, input.columns, [&](size_t row) {
      run.kernels.softmax(run.read(input).row(row), 1, nullptr,
                          std::numeric_limits<float>::quiet_NaN(), run.write(output).row(row),
                          input.columns);
    });
  });
  builder.define(node.output(), result.permuted(inverse_order(order)));
}

size_t normalised_size(Node norm) {
  const plugin::Shape shape = norm.input(0).shape();
  const auto axis = static_cast<size_t>(norm.get_int("axis"));
  return plugin::element_count({shape.data() + axis, shape.size() - axis});
}

Verdict check_layer_norm(Node norm) {
  if (norm.output(1) || norm.output(2)) return decline("the mean or the deviation is asked for");
  if (norm.get_int("stash_type", 1) != 1) return decline("its statistics are not in float32");
  const int64_t axes = norm.input(0).rank() - norm.get_int("axis");
  for (const Value factor : {norm.input(1), norm.input(2)}) {
    if (factor && (factor.size() != normalised_size(norm) || factor.rank() > axes)) {
      return decline("the scale or the bias is broadcast");
    }
  }
  return accept();
}

void emit_layer_norm(Builder& builder, Node norm, Value first, Value second) {
  const size_t size = normalised_size(norm);
  const auto rows_of = [&](Value value) {
    return value ? builder.matrix(builder.view(value), size) : Matrix();
  };
  const Matrix input = rows_of(first);
  const Matrix addend = rows_of(second);
  const Place scale = rows_of(norm.input(1)).place;
  const Place shift = rows_of(norm.input(2)).place;
  const View result = builder.allocate(dims_of(norm.output()));
  const Matrix output = *result.as_matrix(size);
  const float epsilon = norm.get_float("epsilon");
  builder.emit(second ? "add_layer_norm" : "layer_norm",
               {input.place, addend.place, scale, shift, output.place}, 0, [=](const Run& run) {
                 for_each_row(run, input.rows, size, [&](size_t row) {
                   run.kernels.layer_norm(run.read(input).row(row), run.read(addend).from(row).data,
                                          run.at(scale), run.at(shift), epsilon,
                                          run.write(output).row(row), size);
                 });
               });
  builder.define(norm.output(), result);
}

void lower_layer_norm(Builder& builder, Node norm) {
  emit_layer_norm(builder, norm, norm.input(0), {});
}

std::vector<bool> reduced_axes(Node node) {
  const int rank = node.input(0).rank();
  if (node.op() == "GlobalAveragePool") {
    std::vector<bool> spatial(rank, true);
    std::fill_n(spatial.begin(), std::min(rank, 2), false);
    return spatial;
  }
  const Dims axes = integers_of(node.input(1));
  std::vector<bool> reduced(rank, axes.empty() && node.get_int("noop_with_empty_axes") == 0);
  for (const int64_t axis : axes) reduced[axis < 0 ? axis + rank : axis] = true;
  return reduced;
}

/// Sums the middle axis of [outer, count, inner].
void emit_sum(Builder& builder, Place input, size_t outer, size_t count, size_t inner, float factor,
              Place output) {
  constexpr size_t kColumns = 256;
  const size_t parts = divide_up(inner, kColumns);
  builder.emit("reduce", {input, output}, 0, [=](const Run& run) {
    for_each_row(run, outer * parts, count * inner / parts, [&](size_t index) {
      const size_t first = index % parts * kColumns;
      const float* from = run.at(input) + (index / parts * count * inner) + first;
      float* to = run.at(output) + (index / parts * inner) + first;
      if (inner == 1) {
        *to = run.kernels.sum(from, count) * factor;
      } else {
        run.kernels.sum_rows({from, inner}, count, &factor, false, to,
                             std::min(kColumns, inner - first));
      }
    });
  });
}

void lower_reduce(Builder& builder, Node node) {
  const View& given = builder.view(node.input(0));
  const std::vector<bool> reduced = reduced_axes(node);
  const auto is_summed = [&](int64_t axis) { return reduced[axis] && given.dims[axis] > 1; };

  // The summed axes are brought together where the first of them lies, which is mostly no change.
  Dims order = given.memory_order();
  const auto first = std::find_if(order.begin(), order.end(), is_summed);
  const auto last = std::stable_partition(first, order.end(), is_summed);
  const size_t outer = element_count(permute(given.dims, Dims(order.begin(), first)));
  const size_t count = element_count(permute(given.dims, Dims(first, last)));
  Dims kept = given.dims;
  for (auto axis = first; axis != last; ++axis) kept[*axis] = 1;

  const View result = builder.allocate(kept, order);
  emit_sum(builder, builder.row_major(given.permuted(order)).place, outer, count,
           result.size() / outer, node.op() == "ReduceSum" ? 1 : 1 / static_cast<float>(count),
           result.place);
  builder.define(node.output(), builder.reshaped(result, dims_of(node.output())));
}

}  // namespace

bool lower_sum_with_norm(Builder& builder, Node sum) {
  const Node norm = builder.only_reader(sum.output());
  if (!norm || norm.op() != "LayerNormalization" || norm.input(0) != sum.output()) return false;
  if (sum.input(0).shape() != sum.input(1).shape()) return false;
  for (const Value factor : {norm.input(1), norm.input(2)}) {
    if (factor && !builder.is_ready(factor)) return false;
  }
  builder.absorb(norm);
  emit_layer_norm(builder, norm, sum.input(0), sum.input(1));
  return true;
}

Operators reduction_operators() {
  return {{"softmax", "Softmax", lower_softmax},
          {"layer_norm", "LayerNormalization", lower_layer_norm, check_layer_norm},
          {"global_average_pool", "GlobalAveragePool", lower_reduce},
          {"reduce_mean", "ReduceMean", lower_reduce},
          {"reduce_sum", "ReduceSum", lower_reduce}};
}

}  // namespace tenon::onednn
