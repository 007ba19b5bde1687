// Reductions, each as a sum, a mean or a maximum with a function before it and one after.
#include "operators/operators.hpp"
#include "steps/elementwise.hpp"
#include "steps/reduce.hpp"

namespace tenon::onednn {
namespace {

Axes reduced_axes(Node node) {
  if (node.op().substr(0, 6) == "Global") return Axes().set().reset(0).reset(1);
  const Dims listed = integers_of(node.input(1));
  Axes axes;
  if (listed.empty() && node.get_int("noop_with_empty_axes") == 0) axes.set();
  for (const int64_t axis : listed) axes.set(axis < 0 ? axis + node.input(0).rank() : axis);
  return axes;
}

void finish_reduction(Builder& builder, Node node, Reduction reduction, const View& terms,
                      Function after) {
  View result = emit_reduction(builder, reduction, terms, reduced_axes(node));
  if (after != Function::Identity) result = Chain(builder, result).apply({after}).finish();
  builder.define(node.output(), builder.reshaped(result, dims_of(node.output())));
}

template <Reduction kReduction, Function kBefore = Function::Identity,
          Function kAfter = Function::Identity>
void lower_reduce(Builder& builder, Node node) {
  View terms = builder.view(node.input(0));
  if (kBefore != Function::Identity) terms = Chain(builder, terms).apply({kBefore}).finish();
  finish_reduction(builder, node, kReduction, terms, kAfter);
}

template <Function kAfter>
void lower_sum_of_squares(Builder& builder, Node node) {
  Chain squares(builder, builder.view(node.input(0)));
  squares.combine_with_itself(Arithmetic::Multiply);
  finish_reduction(builder, node, Reduction::Sum, squares.finish(), kAfter);
}

}  // namespace

Operators reduction_operators() {
  using F = Function;
  return {{"global_average_pool", "GlobalAveragePool", lower_reduce<Reduction::Mean>},
          {"global_max_pool", "GlobalMaxPool", lower_reduce<Reduction::Largest>},
          {"reduce_mean", "ReduceMean", lower_reduce<Reduction::Mean>},
          {"reduce_sum", "ReduceSum", lower_reduce<Reduction::Sum>},
          {"reduce_max", "ReduceMax", lower_reduce<Reduction::Largest>},
          {"reduce_min", "ReduceMin", lower_reduce<Reduction::Largest, F::Neg, F::Neg>},
          {"reduce_l1", "ReduceL1", lower_reduce<Reduction::Sum, F::Abs>},
          {"reduce_log_sum", "ReduceLogSum", lower_reduce<Reduction::Sum, F::Identity, F::Log>},
          {"reduce_sum_square", "ReduceSumSquare", lower_sum_of_squares<F::Identity>},
          {"reduce_l2", "ReduceL2", lower_sum_of_squares<F::Sqrt>}};
}

}  // namespace tenon::onednn
