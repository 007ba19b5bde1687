// What exporters wrote in ONNX Runtime's domain because ONNX lacked it, or lacked it then.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// For an operator that ONNX has since taken over, under the same name.
void infer_as_standard(Inference& op) { find_operator({.op = op.node().op})->infer(op); }

bool standard_parts(Parts& parts) {
  parts.finish(0, parts.emit(parts.node().op, parts.node().inputs, parts.node().attributes));
  return true;
}

bool old_grid_sample_parts(Parts& parts) {
  std::string_view mode = parts.node().get_string("mode");
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  std::vector<Attribute> attributes = parts.attributes({"padding_mode", "align_corners"});
  attributes.push_back(string_attribute("mode", std::string(mode)));
  parts.finish(0, parts.emit("GridSample", parts.node().inputs, std::move(attributes)));
  return true;
}

void infer_expand_dims(Inference& op) {
  Shape shape = op.shape(0);
  shape.insert(shape.begin() + resolve_axis(op.one_int(1), op.rank(0) + 1), 1);
  op.output(0, std::move(shape));
}

bool expand_dims_parts(Parts& parts) {
  parts.finish(0, parts.reshape(parts.input(0), parts.shape(parts.node().outputs[0])));
  return true;
}

void infer_inverse(Inference& op) {
  op.expect_min_rank(0, 2);
  const Shape& x = op.shape(0);
  if (x.back() != x[x.size() - 2]) fail("the matrices of shape {} are not square", shape_text(x));
  like_input(op);
}

void infer_distances(Inference& op) {
  for (const size_t input : {0, 1}) op.expect_rank(input, 2);
  op.expect_shape(1, {op.shape(1)[0], op.shape(0)[1]});
  op.output(0, {op.shape(0)[0], op.shape(1)[0]});
}

// |a|^2 + |b|^2 - 2ab, as ONNX Runtime has it: the differences themselves might not fit in memory.
bool distances_parts(Parts& parts) {
  const ValueId a = parts.input(0);
  const ValueId b = parts.transpose(parts.input(1), {1, 0});
  const ValueId products = parts.scaled(parts.emit("MatMul", {a, b}), -2);
  const ValueId partial = parts.plus(products, parts.reduce("ReduceSumSquare", a, {1}));
  const ValueId squares =
      parts.emit("Relu", {parts.plus(partial, parts.reduce("ReduceSumSquare", b, {0}))});
  const bool is_root = parts.node().get_string("metric") == "euclidean";
  parts.finish(0, is_root ? parts.emit("Sqrt", {squares}) : squares);
  return true;
}

void infer_matmul_integer16(Inference& op) {
  const bool is_unsigned = op.dtype(0) == DType::UInt16 && op.dtype(1) == DType::UInt16;
  op.output(0, matmul_shape(op.shape(0), op.shape(1)), is_unsigned ? DType::UInt32 : DType::Int32);
}

bool matmul_integer16_parts(Parts& parts) {
  const DType type = parts.dtype(parts.node().outputs[0]);
  parts.finish(0, parts.emit("MatMul",
                             {parts.cast(parts.input(0), type), parts.cast(parts.input(1), type)}));
  return true;
}

void infer_unfold(Inference& op) {
  const int64_t axis = op.axis(op.rank(0), "dim");
  const int64_t size = op.positive("size");
  Shape shape = op.shape(0);
  if (size > shape[axis]) fail("slices of {} do not fit an axis of {}", size, shape[axis]);
  shape[axis] = ((shape[axis] - size) / op.positive("step")) + 1;
  shape.push_back(size);
  op.output(0, std::move(shape));
}

bool unfold_parts(Parts& parts) {
  const Shape shape = parts.shape(parts.node().outputs[0]);
  const int64_t axis = parts.node().get_int("dim");
  const ValueId starts =
      parts.emit("Mul", {parts.iota({shape[axis], 1}), parts.ints({parts.node().get_int("step")})});
  const ValueId places = parts.plus(starts, parts.iota({shape.back()}));
  const ValueId y = parts.emit("Gather", {parts.input(0), places}, {int_attribute("axis", axis)});
  Ints order = counting(0, std::ssize(shape));
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  parts.finish(0, std::ranges::is_sorted(order) ? y : parts.transpose(y, std::move(order)));
  return true;
}

void infer_crop_and_resize(Inference& op) {
  op.expect_rank(0, 4);
  op.expect_rank(1, 2);
  const int64_t boxes = op.shape(1)[0];
  op.expect_shape(1, {boxes, 4});
  op.expect_shape(2, {boxes});
  op.expect_shape(3, {2});
  const Ints size = op.ints(3);
  if (size[0] < 1 || size[1] < 1) fail("crop_size is {}; each must be 1 or more", list_text(size));
  Shape shape = {boxes, op.shape(0)[1], size[0], size[1]};
  op.expect_something_to_sample(0, shape);
  op.output(0, std::move(shape));
}

void infer_murmur_hash(Inference& op) {
  op.output(0, op.shape(0), op.node().get_int("positive") != 0 ? DType::UInt32 : DType::Int32);
}

}  // namespace

Rows microsoft_extras_rows() {
  return {
      {"com.microsoft::GridSample", "X:float Grid:X -> Y",
       "mode:string=bilinear|nearest|bicubic padding_mode:string=zeros|border|reflection "
       "align_corners:flag=0",
       infer_as_standard, old_grid_sample_parts},
      {"com.microsoft::Trilu", "X:any k?:int64 -> Y", "upper:flag=1", infer_as_standard,
       standard_parts},
      {"com.microsoft::GatherND", "data:any indices:index -> output; moves", "", infer_as_standard,
       standard_parts},
      {"com.microsoft::ExpandDims", "X:any $axis:int32 -> Y; moves", "", infer_expand_dims,
       expand_dims_parts},
      {"com.microsoft::Inverse", "X:float -> Y", "", infer_inverse},
      {"com.microsoft::CDist", "A:float32|float64 B:A -> C", "metric:string=sqeuclidean|euclidean",
       infer_distances, distances_parts},
      {"com.microsoft::MatMulInteger16", "A:int16|uint16 B:int16|uint16 -> Y", "",
       infer_matmul_integer16, matmul_integer16_parts},
      {"com.microsoft::UnfoldTensor", "input:any -> output", "dim:int=-1 size:int! step:int=1",
       infer_unfold, unfold_parts},
      {"com.microsoft::CropAndResize", "X:float rois:X batch_indices:int32 $crop_size:int32 -> Y",
       "mode:string=bilinear|nearest extrapolation_value:float=0", infer_crop_and_resize},
      {"com.microsoft::MurmurHash3", "X:float32|float64|int32|int64|uint32|uint64|string -> Y",
       "seed:int=0 positive:flag=1", infer_murmur_hash},
  };
}

}  // namespace tenon::ops
