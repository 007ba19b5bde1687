// Operators that work along axes: reductions, running totals, softmax, ranking and losses.
#include <algorithm>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

Shape reduced_shape(const Inference& op, const Ints& axes) {
  const bool keep = op.node().get_int("keepdims") != 0;
  Shape shape;
  for (int64_t axis = 0; axis < op.rank(0); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(op.shape(0)[axis]);
    } else if (keep) {
      shape.push_back(1);
    }
  }
  return shape;
}

void infer_reduce(Inference& op) {
  Ints axes = op.ints(1);
  for (int64_t& axis : axes) axis = resolve_axis(axis, op.rank(0));
  if (axes.empty() && op.node().get_int("noop_with_empty_axes") == 0) {
    axes = counting(0, op.rank(0));
  }
  op.output(0, reduced_shape(op, axes));
}

void infer_arg_extreme(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  if (op.shape(0)[axis] == 0) fail("axis {} is empty, so it has no index to give", axis);
  op.output(0, reduced_shape(op, {axis}), DType::Int64);
}

void infer_top_k(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  const int64_t k = op.one_int(1);
  Shape shape = op.shape(0);
  if (k < 0 || k > shape[axis]) fail("K is {}, but axis {} has size {}", k, axis, shape[axis]);
  shape[axis] = k;
  op.output(0, shape);
  op.output(1, shape, DType::Int64);
}

void infer_cumulative(Inference& op) {
  resolve_axis(op.one_int(1), op.rank(0));
  like_input(op);
}

void infer_softmax(Inference& op) {
  op.axis(op.rank(0));
  like_input(op);
}

void infer_loss(Inference& op) {
  op.expect_min_rank(0, 2);
  Shape labels = op.shape(0);
  op.expect_shape(2, {labels[1]});
  labels.erase(labels.begin() + 1);
  op.expect_shape(1, labels);
  op.output(0, op.node().get_string("reduction") == "none" ? labels : Shape());
  op.output(1, op.shape(0));
}

}  // namespace

Rows reduction_rows() {
  const std::string reduce = "keepdims:flag=1 noop_with_empty_axes:flag=0";
  const std::string loss = "ignore_index:int reduction:string=mean|sum|none";
  return {
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum "
       "ReduceSumSquare",
       "data:number $axes?:int64 -> reduced", reduce, infer_reduce},
      {"ReduceMax ReduceMin", "data:number|bool $axes?:int64 -> reduced", reduce, infer_reduce},
      {"ArgMax ArgMin", "data:number -> reduced",
       "axis:int=0 keepdims:flag=1 select_last_index:flag=0", infer_arg_extreme},
      {"TopK", "X:number $K:int64 -> Values Indices", "axis:int=-1 largest:flag=1 sorted:flag=1",
       infer_top_k},
      {"CumProd CumSum", "x:number $axis:index -> y", "exclusive:flag=0 reverse:flag=0",
       infer_cumulative},
      {"Hardmax LogSoftmax Softmax", "input:float -> output", "axis:int=-1", infer_softmax},
      {"NegativeLogLikelihoodLoss", "input:float target:index weight?:input -> loss", loss,
       infer_loss},
      {"SoftmaxCrossEntropyLoss", "scores:float labels:index weights?:scores -> output log_prob?",
       loss, infer_loss},
  };
}

}  // namespace tenon::ops
