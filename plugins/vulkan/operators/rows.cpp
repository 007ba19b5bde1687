// Operators that walk rows: reductions, running totals and softmax.
#include <algorithm>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

struct Reduction {
  std::string_view op;
  int fold;
  bool is_mean = false;
  int before = kIdentity;
  int after = kIdentity;
};

constexpr Reduction kReductions[] = {{"ReduceSum", kAdd},
                                     {"ReduceMean", kAdd, true},
                                     {"GlobalAveragePool", kAdd, true},
                                     {"ReduceMax", kMax},
                                     {"GlobalMaxPool", kMax},
                                     {"ReduceMin", kMin},
                                     {"ReduceProd", kMul},
                                     {"ReduceL1", kAdd, false, kAbs},
                                     {"ReduceL2", kAdd, false, kSquare, kSqrt},
                                     {"ReduceSumSquare", kAdd, false, kSquare},
                                     {"ReduceLogSum", kAdd, false, kIdentity, kLog},
                                     {"ReduceLogSumExp", kAdd, false, kExp, kLog}};

/// A step in which a team of threads walks the last axis of each row of A.
Step make_row_step(Kernel kernel, const Operands& operands, const Limits& limits,
                   Activation activation = {}) {
  const int64_t columns = operands[0].dims.back();
  const int64_t rows = operands[0].size() / columns;
  Step step = make_step(kernel, operands, operands[0].rank() - 1, activation);
  Parameters& p = step.parameters;
  const bool rows_adjacent = rows > 1 && p.strides[0][0] == 1;

  // A GPU wants many threads. A CPU pays dearly for barriers, and adjacent rows already fill a
  // workgroup, so there a team grows only to keep its threads' loops short.
  const int64_t quads_each = limits.software ? 1024 : rows_adjacent ? 16 : 2;
  const int threads = usual_threads(limits);
  int team = 1;
  while (team < threads && 4 * quads_each * team < columns) team *= 2;

  set_threads(step, team, threads / team);
  step.variant.own[0] = rows_adjacent ? 1 : 0;
  p.count = rows;
  p.columns = columns;
  step.groups = divide_up<int64_t>(rows, step.variant.threads_y);
  step.loop_steps = (kernel == Kernel::Reduce ? 2 : 8) * divide_up<int64_t>(columns, 4 * team) + 64;
  step.work = 2 * kElementWork * operands[0].size();
  return step;
}

/// A thread walks the last axis of each row, in order. `result` is one of kTotal and the like.
void emit_scan(Lowering& lowering, int operation, int result, const View& rows,
               const View& output) {
  const int64_t columns = rows.dims.back();
  Step step = make_step(Kernel::Scan, {rows, {}, {}, output}, rows.rank() - 1);
  step.variant.operation = operation;
  step.variant.own[0] = result;
  step.parameters.columns = columns;
  step.loop_steps = columns + 8;
  step.work = kElementWork * rows.size();
  deal_to_threads(step, rows.size() / columns, lowering.limits());
  lowering.emit(std::move(step));
}

View one_for_each_row(Lowering& lowering, const View& rows, Format format) {
  Dims dims = rows.dims;
  dims.back() = 1;
  return lowering.temporary({dims, format});
}

/// For each axis of the input, whether it is reduced.
std::vector<bool> reduced_axes(const Node& node) {
  const int rank = node.input(0).rank();
  if (node.op().substr(0, 6) == "Global") {
    std::vector<bool> reduced(rank, true);
    reduced[0] = reduced[1] = false;
    return reduced;
  }
  const Dims axes = integers_of(node.input(1));
  std::vector<bool> reduced(rank, axes.empty() && node.get_int("noop_with_empty_axes") == 0);
  for (const int64_t axis : axes) reduced[axis < 0 ? axis + rank : axis] = true;
  return reduced;
}

/// The kept axes, then the reduced ones joined as they lie in memory, where they most often can be.
View rows_to_reduce(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const std::vector<bool> reduced = reduced_axes(node);
  Order order;
  Dims dims;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis]) continue;
    order.push_back(static_cast<int64_t>(axis));
    dims.push_back(x.dims[axis]);
  }
  for (const int64_t axis : x.memory_order()) {
    if (reduced[axis]) order.push_back(axis);
  }
  dims.push_back(x.size() / product_of(dims));
  return lowering.reshape(x.permuted(order), dims);
}

/// About the largest element, so that no exponential overflows.
View log_sum_exp(Lowering& lowering, const View& rows, const Fold& fold, Format format) {
  const View largest = reduce_rows(lowering, rows, {kMax}, kFloat32);
  const View centre = lowering.compute(kCopy, {largest}, {largest.dims, kFloat32}, {kFiniteOrZero});
  const View below = lowering.compute(kSub, {rows, centre}, {rows.dims, kFloat32});
  return lowering.compute(kAdd, {reduce_rows(lowering, below, fold, kFloat32), centre},
                          {centre.dims, format});
}

}  // namespace

View reduce_rows(Lowering& lowering, const View& rows, const Fold& fold, Format format) {
  // A few long rows would keep only a few workgroups busy, so they are folded in pieces first.
  constexpr int64_t kLongRow = 1 << 14;
  constexpr int64_t kMostPieces = 256;
  const int64_t columns = rows.dims.back();
  const int64_t pieces = std::gcd(columns, kMostPieces);
  if (columns >= kLongRow && pieces > 1 && rows.size() / columns < pieces &&
      rows.rank() < kMaxRank) {
    Dims dims = rows.dims;
    dims.back() = pieces;
    Dims split = dims;
    split.push_back(columns / pieces);
    const View partial =
        reduce_rows(lowering, *rows.reshaped(split), {fold.operation, fold.before}, kFloat32);
    return reduce_rows(lowering, *partial.reshaped(dims),
                       {fold.operation, kIdentity, fold.after, fold.scale}, format);
  }
  View result = one_for_each_row(lowering, rows, format);
  Step step = make_row_step(Kernel::Reduce, {rows, {}, {}, result}, lowering.limits(), fold.after);
  step.variant.operation = fold.operation;
  step.variant.own[1] = fold.before;
  step.parameters.scale = fold.scale;
  lowering.emit(std::move(step));
  return result;
}

void emit_normalise(Lowering& lowering, int operation, const Operands& operands, float epsilon) {
  Step step = make_row_step(Kernel::Normalise, operands, lowering.limits());
  step.variant.operation = operation;
  step.parameters.epsilon = epsilon;
  lowering.emit(std::move(step));
}

void lower_reduce(Lowering& lowering, const Node& node) {
  const Reduction& reduction =
      *std::find_if(std::begin(kReductions), std::end(kReductions),
                    [&](const Reduction& known) { return known.op == node.op(); });
  const View rows = rows_to_reduce(lowering, node);
  const Target target = lowering.target(node.output());
  const float scale = reduction.is_mean ? 1 / static_cast<float>(rows.dims.back()) : 1;
  const Fold fold = {reduction.fold, reduction.before, {reduction.after}, scale};
  const bool picks = reduction.fold == kMax || reduction.fold == kMin;
  View result;
  if (is_float(target.format) || (picks && !is_wide(target.format))) {
    result =
        (reduction.before == kExp ? log_sum_exp : reduce_rows)(lowering, rows, fold, target.format);
  } else {
    require(!reduction.is_mean && reduction.before == kIdentity && reduction.after == kIdentity,
            "its input is an integer");
    result = one_for_each_row(lowering, rows, target.format);
    emit_scan(lowering, reduction.fold, kTotal, rows, result);
  }
  lowering.define(node.output(), lowering.reshape(result, target.dims));
}

void lower_arg(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const View rows = x.permuted(kit::order_with_last(x.rank(), node.get_int("axis")));
  const View result = one_for_each_row(lowering, rows, kInt64);
  const int operation = node.op() == "ArgMax" ? kMax : kMin;
  const int wanted = node.get_int("select_last_index") != 0 ? kLastPlace : kFirstPlace;
  if (is_wide(format_of(x))) {
    emit_scan(lowering, operation, wanted, rows, result);
  } else {
    require(rows.dims.back() <= (1 << 24), "its axis has more than 2^24 elements");
    Step step = make_row_step(Kernel::Reduce, {rows, {}, {}, result}, lowering.limits());
    step.variant.operation = operation;
    step.variant.own[2] = wanted;
    lowering.emit(std::move(step));
  }
  lowering.define(node.output(), lowering.reshape(result, dims_of(node.output())));
}

void lower_running_total(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const int64_t given = integers_of(node.input(1)).at(0);
  const size_t axis = given < 0 ? given + x.rank() : given;
  const View result = lowering.temporary(lowering.target(node.output()));
  const auto walked = [&](View view) {
    const int64_t length = view.dims[axis];
    if (node.get_int("reverse") != 0) view = view.sliced(axis, length - 1, length, -1);
    return view.permuted(kit::order_with_last(view.rank(), axis));
  };
  emit_scan(lowering, node.op() == "CumSum" ? kAdd : kMul,
            node.get_int("exclusive") != 0 ? kEarlierTotals : kRunningTotals, walked(x),
            walked(result));
  lowering.define(node.output(), result);
}

void lower_softmax(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  Order order = x.memory_order();
  const View result = lowering.temporary(lowering.target(node.output()), order);
  const auto axis = std::find(order.begin(), order.end(), node.get_int("axis"));
  std::rotate(axis, axis + 1, order.end());
  emit_normalise(lowering, node.op() == "Softmax" ? kSoftmax : kLogSoftmax,
                 {x.permuted(order), {}, {}, result.permuted(order)});
  lowering.define(node.output(), result);
}

}  // namespace tenon::vulkan
