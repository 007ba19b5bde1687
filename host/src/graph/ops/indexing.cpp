// Operators that pick or place elements by the contents of an input. Kernels check those contents.
#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

void infer_gather(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  const Dims data = op.shape(0);
  op.output(0, joined(joined(data.first(axis), op.shape(1)), data.subspan(axis + 1)));
}

void check_element_indices(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  op.expect_rank(1, op.rank(0));
  for (int64_t other = 0; other < op.rank(0); ++other) {
    if (other != axis && op.shape(1)[other] > op.shape(0)[other]) {
      fail("indices of shape {} reach past data of shape {} on axis {}", shape_text(op.shape(1)),
           shape_text(op.shape(0)), other);
    }
  }
}

void infer_gather_elements(Inference& op) {
  check_element_indices(op);
  op.output(0, op.shape(1));
}

void infer_scatter_elements(Inference& op) {
  check_element_indices(op);
  op.expect_shape(2, op.shape(1));
  like_input(op);
}

// The shape of what the index tuples of GatherND and ScatterND select.
Shape selected_shape(const Inference& op, int64_t batch_dims) {
  op.expect_min_rank(0, 1);
  op.expect_min_rank(1, 1);
  const Dims data = op.shape(0);
  const Dims indices = op.shape(1);
  if (batch_dims < 0 || batch_dims >= op.rank(0) || batch_dims >= op.rank(1)) {
    fail("attribute \"batch_dims\" is {}; expected less than the rank of each input", batch_dims);
  }
  for (int64_t axis = 0; axis < batch_dims; ++axis) {
    if (data[axis] != indices[axis]) {
      fail("data {} and indices {} differ on batch axis {}", shape_text(data), shape_text(indices),
           axis);
    }
  }
  const int64_t used = batch_dims + indices.back();
  if (used > op.rank(0)) {
    fail("index tuples of length {} are too long for data {}", indices.back(), shape_text(data));
  }
  return joined(indices.first(indices.size() - 1), data.subspan(used));
}

void infer_gather_nd(Inference& op) {
  op.output(0, selected_shape(op, op.node().get_int("batch_dims")));
}

void infer_scatter_nd(Inference& op) {
  op.expect_shape(2, selected_shape(op, 0));
  like_input(op);
}

void infer_tensor_scatter(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  if (axis == 0) fail("axis 0 is the batch, and cannot be the sequence too");
  op.expect_rank(1, op.rank(0));
  Shape update = op.shape(0);
  update[axis] = std::min(update[axis], op.shape(1)[axis]);
  op.expect_shape(1, update);
  op.expect_shape(2, {update[0]});
  like_input(op);
}

void infer_reverse_sequence(Inference& op) {
  op.expect_min_rank(0, 2);
  const int64_t batch = op.node().get_int("batch_axis");
  const int64_t time = op.node().get_int("time_axis");
  if ((batch != 0 || time != 1) && (batch != 1 || time != 0)) {
    fail("batch_axis is {} and time_axis {}; one must be 0 and the other 1", batch, time);
  }
  op.expect_shape(1, {op.shape(0)[batch]});
  like_input(op);
}

void infer_trilu(Inference& op) {
  op.expect_min_rank(0, 2);
  op.expect_one_element(1);
  like_input(op);
}

void infer_one_hot(Inference& op) {
  const int64_t axis = op.axis(op.rank(0) + 1);
  const int64_t depth = op.one_int(1);
  if (depth < 1) fail("depth is {}; expected 1 or more", depth);
  op.expect_shape(2, {2});
  Shape shape = op.shape(0);
  shape.insert(shape.begin() + axis, depth);
  op.output(0, std::move(shape), op.dtype(2));
}

void infer_non_zero(Inference& op) {
  op.data_dependent_output(0, {op.rank(0), kUnknownDim}, DType::Int64);
}

// Some slices along "axis", or with no such attribute, some of the elements.
Shape shape_of_selection(Inference& op) {
  if (op.node().find("axis") == nullptr) return {kUnknownDim};
  Shape shape = op.shape(0);
  shape[op.axis(op.rank(0))] = kUnknownDim;
  return shape;
}

void infer_compress(Inference& op) {
  op.expect_min_rank(0, 1);
  op.expect_rank(1, 1);
  op.data_dependent_output(0, shape_of_selection(op), op.dtype(0));
}

void infer_unique(Inference& op) {
  op.data_dependent_output(0, shape_of_selection(op), op.dtype(0));
  op.data_dependent_output(1, {kUnknownDim}, DType::Int64);
  const int64_t axis = op.node().get_int("axis", -1);
  op.output(2, {axis < 0 ? op.count(0) : op.shape(0)[axis]}, DType::Int64);
  op.data_dependent_output(3, {kUnknownDim}, DType::Int64);
}

}  // namespace

Rows indexing_rows() {
  return {
      {"Gather", "data:any indices:index -> output; moves", "axis:int=0", infer_gather},
      {"GatherElements", "data:any indices:index -> output; moves", "axis:int=0",
       infer_gather_elements},
      {"GatherND", "data:any indices:index -> output; moves", "batch_dims:int=0", infer_gather_nd},
      {"ScatterElements", "data:any indices:index updates:data -> output",
       "axis:int=0 reduction:string=none|add|mul|max|min", infer_scatter_elements},
      {"ScatterND", "data:any indices:index updates:data -> output",
       "reduction:string=none|add|mul|max|min", infer_scatter_nd},
      {"TensorScatter",
       "past_cache:any update:past_cache write_indices?:int64 -> present_cache; moves",
       "axis:int=-2 mode:string=linear|circular", infer_tensor_scatter},
      {"ReverseSequence", "input:any sequence_lens:int64 -> Y; moves",
       "batch_axis:int=1 time_axis:int=0", infer_reverse_sequence},
      {"Trilu", "input:any k?:int64 -> output", "upper:flag=1", infer_trilu},
      {"OneHot", "indices:number $depth:number values:any -> output", "axis:int=-1", infer_one_hot},
      {"NonZero", "X:any -> Y", "", infer_non_zero},
      {"Compress", "input:any condition:bool -> output; moves", "axis:int", infer_compress},
      {"Unique", "X:any -> Y indices? inverse_indices? counts?", "axis:int sorted:flag=1",
       infer_unique},
  };
}

}  // namespace tenon::ops
