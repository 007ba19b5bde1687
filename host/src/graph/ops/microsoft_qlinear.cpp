// ONNX Runtime's QOperator format. Each one's parts are its QDQ form: dequantise, a standard
// operator, quantise.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/ops/channels_last.hpp"

namespace tenon::ops {
namespace {

void expect_single_parameters(const Inference& op, std::initializer_list<size_t> scales) {
  for (const size_t scale : scales) {
    op.expect_one_element(scale);
    op.expect_one_element(scale + 1);
  }
}

// The real values of an input, which its scale and zero point follow.
ValueId real_input(Parts& parts, size_t input) {
  return parts.dequantized({parts.input(input), parts.input(input + 1), parts.input(input + 2)});
}

// The output's scale is this input, and its zero point the next.
bool finish_quantized(Parts& parts, ValueId real, size_t scale) {
  const DType type = parts.dtype(parts.node().outputs[0]);
  const ValueId step = parts.reshape(parts.input(scale), {});
  const ValueId zero =
      parts.has(scale + 1) ? parts.reshape(parts.input(scale + 1), {}) : parts.scalar(type, 0);
  parts.finish(0, parts.emit("QuantizeLinear", {real, step, zero}));
  return true;
}

// "Add", for QLinearAdd.
std::string standard_name(const Parts& parts) {
  return parts.node().op.substr(std::string_view("QLinear").size());
}

void infer_qlinear_unary(Inference& op) {
  expect_single_parameters(op, {1, 3});
  like_input(op);
}

bool qlinear_unary_parts(Parts& parts) {
  const ValueId y =
      parts.emit(standard_name(parts), {real_input(parts, 0)}, parts.attributes({"alpha"}));
  return finish_quantized(parts, y, 3);
}

void infer_qlinear_binary(Inference& op) {
  expect_single_parameters(op, {1, 4, 6});
  op.output(0, broadcast(op.shape(0), op.shape(3)));
}

bool qlinear_binary_parts(Parts& parts) {
  const ValueId y = parts.emit(standard_name(parts), {real_input(parts, 0), real_input(parts, 3)});
  return finish_quantized(parts, y, 6);
}

void infer_qlinear_where(Inference& op) {
  expect_single_parameters(op, {2, 5, 7});
  op.output(0, broadcast(op.shape(0), broadcast(op.shape(1), op.shape(4))), op.dtype(1));
}

bool qlinear_where_parts(Parts& parts) {
  const ValueId y =
      parts.emit("Where", {parts.input(0), real_input(parts, 1), real_input(parts, 4)});
  return finish_quantized(parts, y, 7);
}

void infer_qlinear_softmax(Inference& op) {
  op.axis(op.rank(0));
  infer_qlinear_unary(op);
}

bool qlinear_softmax_parts(Parts& parts) {
  const Shape shape = parts.shape(parts.input(0));
  const int64_t axis = parts.node().get_int("axis");
  // Before opset 13, Softmax covers all the axes from that one on.
  const bool flattens = parts.node().get_int("opset") < 13;
  const Shape seen =
      flattens ? joined(Dims(shape).first(axis), Shape{product(Dims(shape).subspan(axis))}) : shape;
  const ValueId y = parts.emit("Softmax", {parts.reshape(real_input(parts, 0), seen)},
                               {int_attribute("axis", axis)});
  return finish_quantized(parts, parts.reshape(y, shape), 3);
}

void infer_qlinear_reduce_mean(Inference& op) {
  expect_single_parameters(op, {1, 3});
  const Ints axes = op.axes(op.rank(0));
  Shape shape;
  for (int64_t axis = 0; axis < op.rank(0); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) != 0;
    if (!reduced || op.node().get_int("keepdims") != 0) {
      shape.push_back(reduced ? 1 : op.shape(0)[axis]);
    }
  }
  op.output(0, std::move(shape));
}

bool qlinear_reduce_mean_parts(Parts& parts) {
  const Dims axes = parts.node().get_ints("axes");
  const ValueId y =
      parts.emit("ReduceMean", {real_input(parts, 0), parts.ints({axes.begin(), axes.end()})},
                 parts.attributes({"keepdims"}));
  return finish_quantized(parts, y, 3);
}

// After the output's scale and zero point, each tensor comes with its own two.
void infer_qlinear_concat(Inference& op) {
  if (op.input_count() % 3 != 2) fail("its tensors do not each have a scale and a zero point");
  expect_single_parameters(op, {0});
  const int64_t axis = op.axis(op.rank(2));
  Shape shape = op.shape(2);
  int64_t total = 0;
  for (size_t i = 2; i < op.input_count(); i += 3) {
    if (!op.has(i) || !op.has(i + 1) || !op.has(i + 2)) fail("an input is missing");
    if (op.dtype(i) != op.dtype(1) || op.dtype(i + 1) != DType::Float32 ||
        op.dtype(i + 2) != op.dtype(1)) {
      fail("inputs {} to {} must be {}, float32 and {}", i, i + 2, dtype_name(op.dtype(1)),
           dtype_name(op.dtype(1)));
    }
    expect_single_parameters(op, {i + 1});
    op.expect_rank(i, op.rank(2));
    shape[axis] = op.shape(i)[axis];
    op.expect_shape(i, shape);
    total = checked_add(total, shape[axis]);
  }
  shape[axis] = total;
  op.output(0, std::move(shape), op.dtype(1));
}

bool qlinear_concat_parts(Parts& parts) {
  std::vector<ValueId> pieces;
  for (size_t i = 2; i < parts.node().inputs.size(); i += 3) pieces.push_back(real_input(parts, i));
  return finish_quantized(parts, parts.concat(std::move(pieces), parts.node().get_int("axis")), 0);
}

// With "channels_last", images are [batch, ..., channels].
Shape channels_first_shape(const Inference& op) {
  op.expect_min_rank(0, 3);
  const bool is_last = op.node().get_int("channels_last") != 0;
  return is_last ? with_channels(op.shape(0), Channels::First) : op.shape(0);
}

void output_image(Inference& op, const Shape& shape, DType type) {
  const bool is_last = op.node().get_int("channels_last") != 0;
  op.output(0, is_last ? with_channels(shape, Channels::Last) : shape, type);
}

ValueId reordered(Parts& parts, ValueId image, Channels place) {
  return parts.node().get_int("channels_last") != 0 ? with_channels(parts, image, place) : image;
}

void infer_qlinear_global_pool(Inference& op) {
  expect_single_parameters(op, {1, 3});
  Shape shape = channels_first_shape(op);
  std::fill(shape.begin() + 2, shape.end(), 1);
  output_image(op, shape, op.dtype(0));
}

void infer_qlinear_pool(Inference& op) {
  expect_single_parameters(op, {1, 3});
  output_image(op, pool_shape(op, channels_first_shape(op)), op.dtype(0));
}

bool qlinear_pool_parts(Parts& parts) {
  const ValueId y =
      parts.emit(standard_name(parts), {reordered(parts, real_input(parts, 0), Channels::First)},
                 parts.attributes({"kernel_shape", "strides", "dilations", "pads", "ceil_mode",
                                   "count_include_pad"}));
  return finish_quantized(parts, reordered(parts, y, Channels::Last), 3);
}

void infer_qlinear_conv_any_order(Inference& op) {
  const Shape shape = convolution_shape(op, channels_first_shape(op), 3);
  expect_single_parameters(op, {1, 6});
  for (const size_t input : {4, 5}) op.expect_one_or_each(input, shape[1]);
  op.expect_shape(8, {shape[1]});
  output_image(op, shape, op.dtype(7));
}

bool qlinear_conv_parts(Parts& parts) {
  std::vector<ValueId> inputs = parts.node().inputs;
  inputs[0] = reordered(parts, inputs[0], Channels::First);
  const ValueId y =
      parts.emit("QLinearConv", std::move(inputs),
                 parts.attributes({"kernel_shape", "strides", "dilations", "pads", "group"}));
  parts.finish(0, reordered(parts, y, Channels::Last));
  return true;
}

void infer_qgemm(Inference& op) {
  const Shape shape = gemm_shape(op, 3);
  expect_single_parameters(op, {1, 7});
  for (const size_t input : {4, 5}) op.expect_one_or_each(input, shape[1]);
  op.expect_broadcast(6, shape);
  if (op.has(7) != op.has(8)) fail("y_scale and y_zero_point go together");
  op.output(0, shape, op.has(8) ? op.dtype(8) : DType::Float32);
}

// C is added to the integer sums, so it has their scale.
bool qgemm_parts(Parts& parts) {
  const auto operand = [&](size_t input, std::string_view transposed) {
    const ValueId value = parts.input(input);
    return parts.node().get_int(transposed) != 0 ? parts.transpose(value, {1, 0}) : value;
  };
  const ValueId products = parts.emit("MatMulInteger", {operand(0, "transA"), operand(3, "transB"),
                                                        parts.input(2), parts.input(5)});
  const ValueId sums = parts.cast(parts.plus(products, parts.input(6)), DType::Float32);
  const ValueId a_scale =
      parts.scaled(parts.plain(parts.input(1)), parts.node().get_float("alpha"));
  const ValueId scale = parts.emit("Mul", {a_scale, parts.plain(parts.input(4))});
  const ValueId y = parts.emit("Mul", {sums, scale});
  if (parts.has(7)) return finish_quantized(parts, y, 7);
  parts.finish(0, y);
  return true;
}

}  // namespace

Rows microsoft_qlinear_rows() {
  const char* unary = "X:byte X_scale:float32 X_zero_point?:X Y_scale:float32 Y_zero_point?:X -> Y";
  return {
      {"com.microsoft::QLinearAdd com.microsoft::QLinearMul",
       "A:byte A_scale:float32 A_zero_point?:A B:A B_scale:float32 B_zero_point?:A "
       "C_scale:float32 C_zero_point?:A -> C",
       "", infer_qlinear_binary, qlinear_binary_parts},
      {"com.microsoft::QLinearSigmoid", unary, "", infer_qlinear_unary, qlinear_unary_parts},
      {"com.microsoft::QLinearLeakyRelu", unary, "alpha:float=0.01", infer_qlinear_unary,
       qlinear_unary_parts},
      {"com.microsoft::QLinearSoftmax", unary, "axis:int=-1 opset:int!", infer_qlinear_softmax,
       qlinear_softmax_parts},
      {"com.microsoft::QLinearReduceMean", unary, "axes:ints! keepdims:flag!",
       infer_qlinear_reduce_mean, qlinear_reduce_mean_parts},
      {"com.microsoft::QLinearGlobalAveragePool", unary, "channels_last:flag=0",
       infer_qlinear_global_pool, qlinear_pool_parts},
      {"com.microsoft::QLinearAveragePool", unary,
       "kernel_shape:ints! strides:ints pads:ints dilations:ints "
       "auto_pad:string=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode:flag=0 "
       "count_include_pad:flag=0 channels_last:flag=0",
       infer_qlinear_pool, qlinear_pool_parts},
      {"com.microsoft::QLinearWhere",
       "condition:bool X:byte x_scale:float32 x_zero_point:X Y:X y_scale:float32 y_zero_point:X "
       "z_scale:float32 z_zero_point:X -> Z",
       "", infer_qlinear_where, qlinear_where_parts},
      {"com.microsoft::QLinearConcat",
       "Y_scale:float32 Y_zero_point:byte inputs+:byte|float32 -> Y", "axis:int!",
       infer_qlinear_concat, qlinear_concat_parts},
      {"com.microsoft::QLinearConv",
       "x:byte x_scale:float32 x_zero_point:x w:byte w_scale:float32 w_zero_point:w "
       "y_scale:float32 y_zero_point:byte B?:int32 -> y",
       std::string(kConvAttributes) + "channels_last:flag=0", infer_qlinear_conv_any_order,
       qlinear_conv_parts},
      {"com.microsoft::QGemm",
       "A:byte a_scale:float32 a_zero_point:A B:byte b_scale:float32 b_zero_point:B C?:int32 "
       "y_scale?:float32 y_zero_point?:byte -> Y",
       "alpha:float=1 transA:flag=0 transB:flag=0", infer_qgemm, qgemm_parts},
  };
}

}  // namespace tenon::ops
