// Quantising, and products of quantised tensors.
#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

// Checks the scale and the zero point: one for the tensor, one for each slice along the axis, or
// one for each block of it.
void check_granularity(Inference& op) {
  const int64_t rank = op.rank(0);
  const int64_t block = op.node().get_int("block_size");
  if (block < 0) fail("attribute \"block_size\" is {}; expected 0 or more", block);
  if (op.count(1) == 1 && op.rank(1) <= 1) {
    op.expect_one_element(2);
    // The axis is unused, and its default is out of range for a vector.
    const int64_t axis = op.node().get_int("axis");
    op.set(int_attribute("axis", axis >= -rank && axis < rank ? resolve_axis(axis, rank) : 0));
    op.set(int_attribute("block_size", 0));
    return;
  }
  const int64_t axis = op.axis(rank);
  Shape scales = op.shape(0);
  if (block == 0) {
    scales = {op.shape(0)[axis]};
  } else {
    scales[axis] = ceil_div(scales[axis], block);
  }
  op.expect_shape(1, scales);
  op.expect_shape(2, scales);
}

DType resolve_output_type(Inference& op, DType otherwise) {
  if (op.node().get_int("output_dtype") != 0) return op.type_attribute("output_dtype");
  op.set(int_attribute("output_dtype", static_cast<int64_t>(otherwise)));
  return otherwise;
}

void infer_quantize(Inference& op) {
  check_granularity(op);
  const DType type = resolve_output_type(op, op.has(2) ? op.dtype(2) : DType::UInt8);
  if (op.has(2) && type != op.dtype(2)) {
    fail("output_dtype is {}, but the zero point is {}", dtype_name(type), dtype_name(op.dtype(2)));
  }
  if (is_float(type) || type == DType::Bool || dtype_bits(type) > 16) {
    fail("cannot quantise to {}", dtype_name(type));
  }
  op.output(0, op.shape(0), type);
}

void infer_dequantize(Inference& op) {
  check_granularity(op);
  const DType type = resolve_output_type(op, op.dtype(1));
  if (!is_float(type)) fail("cannot dequantise to {}", dtype_name(type));
  op.output(0, op.shape(0), type);
}

void infer_dynamic_quantize(Inference& op) {
  op.output(0, op.shape(0), DType::UInt8);
  op.output(1, {}, DType::Float32);
  op.output(2, {}, DType::UInt8);
}

void infer_conv_integer(Inference& op) {
  Shape shape = convolution_shape(op, op.shape(0), 1);
  op.expect_one_element(2);
  op.expect_one_or_each(3, shape[1]);
  op.output(0, std::move(shape), DType::Int32);
}

void infer_qlinear_conv(Inference& op) {
  Shape shape = convolution_shape(op, op.shape(0), 3);
  for (const size_t input : {1, 2, 6, 7}) op.expect_one_element(input);
  for (const size_t input : {4, 5}) op.expect_one_or_each(input, shape[1]);
  op.expect_shape(8, {shape[1]});
  op.output(0, std::move(shape), op.dtype(7));
}

enum class Side { Left, Right };

// A scale or zero point is one for the matrix, or one for each row of a left operand or column of
// a right one: as a list, or in the operand's shape with 1 on the summed axis.
void check_matrix_parameter(const Inference& op, size_t input, size_t matrix, Side side) {
  if (!op.has(input) || op.count(input) == 1) return;
  if (op.rank(matrix) < 2) op.expect_one_element(input);
  Shape shape = op.shape(matrix);
  const size_t kept = shape.size() - (side == Side::Left ? 2 : 1);
  const size_t summed = shape.size() - (side == Side::Left ? 1 : 2);
  shape[summed] = 1;
  op.expect_shape(input, op.rank(input) == 1 ? Shape{shape[kept]} : shape);
}

void infer_matmul_integer(Inference& op) {
  op.output(0, matmul_shape(op.shape(0), op.shape(1)), DType::Int32);
  check_matrix_parameter(op, 2, 0, Side::Left);
  check_matrix_parameter(op, 3, 1, Side::Right);
}

void infer_qlinear_matmul(Inference& op) {
  op.output(0, matmul_shape(op.shape(0), op.shape(3)), op.dtype(7));
  for (const size_t input : {1, 2}) check_matrix_parameter(op, input, 0, Side::Left);
  for (const size_t input : {4, 5}) check_matrix_parameter(op, input, 3, Side::Right);
  for (const size_t input : {6, 7}) op.expect_one_element(input);
}

}  // namespace

Rows quantization_rows() {
  const std::string conv(kConvAttributes);
  return {
      {"QuantizeLinear",
       "x:float|int32 y_scale:float|int32|minifloat y_zero_point?:quantized -> y; unfolded",
       "axis:int=1 block_size:int=0 output_dtype:int=0 precision:int=0 saturate:flag=1",
       infer_quantize},
      {"DequantizeLinear",
       "x:quantized|int32 x_scale:float|minifloat x_zero_point?:x -> y; unfolded",
       "axis:int=1 block_size:int=0 output_dtype:int=0", infer_dequantize},
      {"DynamicQuantizeLinear", "x:float32 -> y y_scale y_zero_point", "", infer_dynamic_quantize},
      {"ConvInteger", "x:byte w:byte x_zero_point?:x w_zero_point?:w -> y", conv,
       infer_conv_integer},
      {"QLinearConv",
       "x:byte x_scale:float32 x_zero_point:x w:byte w_scale:float32 w_zero_point:w "
       "y_scale:float32 y_zero_point:byte B?:int32 -> y",
       conv, infer_qlinear_conv},
      {"MatMulInteger", "A:byte B:byte a_zero_point?:A b_zero_point?:B -> Y", "",
       infer_matmul_integer},
      {"QLinearMatMul",
       "a:byte|minifloat a_scale:float a_zero_point:a b:byte|minifloat b_scale:a_scale "
       "b_zero_point:b y_scale:a_scale y_zero_point:byte|minifloat -> y",
       "", infer_qlinear_matmul},
  };
}

}  // namespace tenon::ops
