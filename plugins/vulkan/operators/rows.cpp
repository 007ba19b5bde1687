// Operators that walk rows: reductions, softmax and layer norm.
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
                                     {"ReduceLogSum", kAdd, false, kIdentity, kLog}};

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
  step.loop_steps = (kernel == Kernel::Reduce ? 1 : 8) * divide_up<int64_t>(columns, 4 * team) + 64;
  return step;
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

}  // namespace

void lower_reduce(Lowering& lowering, const Node& node) {
  const Reduction& reduction =
      *std::find_if(std::begin(kReductions), std::end(kReductions),
                    [&](const Reduction& known) { return known.op == node.op(); });
  const View x = lowering.view(node.input(0));
  const std::vector<bool> reduced = reduced_axes(node);

  // The kept axes, then the reduced ones as they lie in memory, where they most often join.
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
  const int64_t columns = x.size() / product_of(dims);
  dims.push_back(columns);
  const View rows = lowering.reshape(x.permuted(order), dims);
  dims.back() = 1;
  const View result = lowering.temporary(dims);

  Step step =
      make_row_step(Kernel::Reduce, {rows, {}, {}, result}, lowering.limits(), {reduction.after});
  step.variant.operation = reduction.fold;
  step.variant.own[1] = reduction.before;
  if (reduction.is_mean) step.parameters.scale = 1 / static_cast<float>(columns);
  lowering.emit(std::move(step));
  lowering.define(node.output(), lowering.reshape(result, dims_of(node.output())));
}

void emit_softmax(Lowering& lowering, int kind, const View& input, const View& output) {
  Step step = make_row_step(Kernel::Normalise, {input, {}, {}, output}, lowering.limits());
  step.variant.operation = kind;
  if (kind == kCausalSoftmax) step.parameters.rows = input.dims[input.rank() - 2];
  lowering.emit(std::move(step));
}

void lower_softmax(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  Order order = x.memory_order();
  const View result = lowering.temporary(x.dims, order);
  const auto axis = std::find(order.begin(), order.end(), node.get_int("axis"));
  std::rotate(axis, axis + 1, order.end());
  emit_softmax(lowering, node.op() == "Softmax" ? kSoftmax : kLogSoftmax, x.permuted(order),
               result.permuted(order));
  lowering.define(node.output(), result);
}

void lower_norm(Lowering& lowering, const Node& node) {
  require(!node.output(1) && !node.output(2), "it also outputs its statistics");
  const Dims dims = dims_of(node.output());
  Dims row_dims(dims.begin(), dims.begin() + node.get_int("axis"));
  row_dims.push_back(product_of(dims) / product_of(row_dims));

  Operands operands;
  for (size_t i = 0; i < 3; ++i) {
    const View input = lowering.view(node.input(i));
    if (input) operands[i] = lowering.reshape(input.broadcast_to(dims), row_dims);
  }
  operands.back() = lowering.temporary(row_dims);
  Step step = make_row_step(Kernel::Normalise, operands, lowering.limits());
  step.variant.operation = node.op() == "RMSNormalization" ? kRmsNorm : kLayerNorm;
  step.parameters.epsilon = node.get_float("epsilon");
  lowering.emit(std::move(step));
  lowering.define(node.output(), lowering.reshape(operands.back(), dims));
}

}  // namespace tenon::vulkan
