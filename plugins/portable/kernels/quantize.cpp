// Quantising, and products of quantised tensors.
#include <cmath>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

/// A scale or a zero point, with the strides that spread it over its tensor.
template <class T>
struct Parameter {
  const T* data;
  Dims strides;
};

template <class T>
Parameter<T> fixed_parameter(Call& call, T value, Shape shape) {
  T* data = call.temporary<T>({1});
  *data = value;
  return {data, Dims(static_cast<int>(shape.size()), 0)};
}

/// One number, a list along `axis`, blocks along it, or a tensor that broadcasts to `shape`.
template <class T>
Parameter<T> parameter(Call& call, size_t input, T otherwise, Shape shape, int64_t axis) {
  const Value value = call.in(input);
  if (!value || size_of(value) == 1) {
    return fixed_parameter(call, call.scalar(input, otherwise), shape);
  }
  const T* data = call.read<T>(input);
  if (const int64_t block = call.integer("block_size"); block > 0) {
    auto* picks = call.temporary<int64_t>({shape[axis]});
    for (int64_t i = 0; i < shape[axis]; ++i) picks[i] = i / block;
    T* spread = call.temporary<T>(shape);
    take(call, Around(value.shape(), axis), Shape(picks, shape[axis]), sizeof(T), data, spread);
    return {spread, dense_strides(shape)};
  }
  if (value.rank() != 1) return {data, broadcast_strides(value.shape(), shape.size())};
  Dims strides(static_cast<int>(shape.size()), 0);
  strides[axis] = 1;
  return {data, strides};
}

template <class T>
struct Quantization {
  Parameter<T> scale;
  Parameter<T> zero;
};

/// The scale is this input, and the zero point the next.
template <class T>
Quantization<T> quantization(Call& call, size_t input, Shape shape, int64_t axis) {
  return {parameter<T>(call, input, 1, shape, axis), parameter<T>(call, input + 1, 0, shape, axis)};
}

template <class T>
void dequantize_all(Call& call, Shape shape, const T* x, const Quantization<T>& by, T* y) {
  for_each_row(call, shape, {by.scale.strides, by.zero.strides}, [&](const Row& row) {
    const T* scale = by.scale.data + row.offset[0];
    const T* zero = by.zero.data + row.offset[1];
    for (int64_t i = 0; i < row.count; ++i) {
      y[row.at + i] = (x[row.at + i] - zero[i * row.step[1]]) * scale[i * row.step[0]];
    }
  });
}

/// Ties to even, for magnitudes below 2^22. Baseline x86-64 has no instruction for it.
template <class T>
T rounded(T x) {
  const auto shift = static_cast<T>(std::is_same_v<T, float> ? 0x1.8p23 : 0x1.8p52);
  return (x + shift) - shift;
}

/// Writes output 0. A `precision` of 16 bits rounds each quotient to that type first.
template <class T>
void quantize_all(Call& call, const T* x, const Quantization<T>& by,
                  DType precision = dtype_of<T>) {
  const Value output = call.out();
  const bool integral = !is_floating(output.dtype());
  const bool narrow = bit_width(precision) == 16;
  const std::pair<T, T> range = integer_range<T>(output.dtype());
  const auto narrowed = [&](T value) -> T {
    return narrow ? kit::decode_small_float(precision, kit::encode_small_float(precision, value))
                  : value;
  };
  T* y = call.temporary<T>(output.shape());
  for_each_row(call, output.shape(), {by.scale.strides, by.zero.strides}, [&](const Row& row) {
    for (int64_t i = 0; i < row.count; ++i) {
      const T scale = by.scale.data[row.offset[0] + i * row.step[0]];
      const T zero = by.zero.data[row.offset[1] + i * row.step[1]];
      const T ratio = narrowed(narrowed(x[row.at + i]) / narrowed(scale));
      y[row.at + i] =
          (integral ? rounded(std::clamp(ratio, range.first - zero, range.second - zero)) : ratio) +
          zero;
    }
  });
  call.convert_all(dtype_of<T>, y, output.dtype(), call.out_bytes(), size_of(output),
                   {call.integer("saturate", 1) != 0});
}

void quantize_linear(Call& call) {
  auto precision = static_cast<DType>(call.integer("precision"));
  if (precision == DType::Undefined) precision = call.in(1).dtype();
  const auto apply = [&](auto type) {
    using T = decltype(type);
    quantize_all(call, call.read<T>(0),
                 quantization<T>(call, 1, call.in(0).shape(), call.integer("axis")), precision);
  };
  if (precision == DType::Float64 || precision == DType::Int32) return apply(double());
  apply(float());
}

template <class T>
void dequantize_in(Call& call) {
  const Shape shape = call.in(0).shape();
  dequantize_all(call, shape, call.read<T>(0),
                 quantization<T>(call, 1, shape, call.integer("axis")), call.write<T>());
}

void dequantize_linear(Call& call) {
  if (call.out().dtype() == DType::Float64) return dequantize_in<double>(call);
  dequantize_in<float>(call);
}

void dynamic_quantize(Call& call) {
  const Shape shape = call.in(0).shape();
  const int64_t count = product(shape);
  const auto* x = call.read<float>(0);
  float low = 0;
  float high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (int64_t i = 0; i < count; ++i) {
    low = x[i] < low ? x[i] : low;
    high = x[i] > high ? x[i] : high;
  }
  const float scale = high == low ? 1 : (high - low) / UINT8_MAX;
  const float zero = rounded(std::clamp<float>(-low / scale, 0, UINT8_MAX));
  if (call.out(1)) *call.write<float>(1) = scale;
  if (call.out(2)) *call.write<float>(2) = zero;
  quantize_all<float>(call, x,
                      {fixed_parameter(call, scale, shape), fixed_parameter(call, zero, shape)});
}

// Products are made in double, whose sums of byte products are exact on every processor.

/// The operand at `input` less its zero point.
const double* centred(Call& call, size_t input, size_t zero_point, int64_t axis) {
  const Shape shape = call.in(input).shape();
  auto* y = call.temporary<double>(shape);
  call.convert_all(call.in(input).dtype(), call.in_bytes(input), DType::Float64, y, product(shape));
  dequantize_all<double>(
      call, shape, y,
      {fixed_parameter(call, 1.0, shape), parameter(call, zero_point, 0.0, shape, axis)}, y);
  return y;
}

/// The real values of the operand at `input`, which its scale and zero point follow.
const double* real_operand(Call& call, size_t input, int64_t axis) {
  const Shape shape = call.in(input).shape();
  auto* y = call.temporary<double>(shape);
  dequantize_all(call, shape, call.read<double>(input),
                 quantization<double>(call, input + 1, shape, axis), y);
  return y;
}

void matmul_integer(Call& call) {
  const Value a = call.in(0);
  const Value b = call.in(1);
  matrix_product(call, centred(call, 0, 2, a.rank() - 2), a.shape(),
                 centred(call, 1, 3, b.rank() - 1), b.shape(), call.write<double>());
}

void conv_integer(Call& call) {
  convolve<double>(call, centred(call, 0, 2, 1), centred(call, 1, 3, 0), call.in(1).shape(),
                   nullptr, call.write<double>());
}

void qlinear_matmul(Call& call) {
  const Value a = call.in(0);
  const Value b = call.in(3);
  auto* y = call.temporary<double>(call.out().shape());
  matrix_product(call, real_operand(call, 0, a.rank() - 2), a.shape(),
                 real_operand(call, 3, b.rank() - 1), b.shape(), y);
  quantize_all(call, y, quantization<double>(call, 6, call.out().shape(), 0));
}

void qlinear_conv(Call& call) {
  double* bias = nullptr;
  if (call.in(8)) {
    const Shape filters = call.in(8).shape();
    const auto* sums = call.read<double>(8);
    const auto x_scale = call.scalar<double>(1);
    const Parameter<double> w_scale = parameter(call, 4, 1.0, filters, 0);
    bias = call.temporary<double>(filters);
    for (int64_t i = 0; i < filters[0]; ++i) {
      bias[i] = sums[i] * x_scale * w_scale.data[i * w_scale.strides[0]];
    }
  }
  auto* y = call.temporary<double>(call.out().shape());
  convolve(call, real_operand(call, 0, 1), real_operand(call, 3, 0), call.in(3).shape(), bias, y);
  quantize_all(call, y, quantization<double>(call, 6, call.out().shape(), 1));
}

}  // namespace

Operators quantize_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace tenon::portable
