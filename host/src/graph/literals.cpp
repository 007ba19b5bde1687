#include "graph/literals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tenon/kit/small_floats.hpp>

#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon {
namespace {

uint16_t encode_half(DType dtype, double value) {
  return static_cast<uint16_t>(kit::encode_small_float(static_cast<plugin::DType>(dtype), value));
}

int64_t truncated(double value) {
  constexpr double kLimit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (value >= kLimit) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -kLimit));
}

template <class T>
ConstantPtr scalar_from(DType dtype, T value) {
  return make_constant(dtype, {}, copy_bytes(&value, sizeof value));
}

template <class T>
std::vector<double> widened(const Constant& constant) {
  const auto elements = constant.elements<T>();
  return {elements.begin(), elements.end()};
}

std::vector<double> widened_small_floats(const Constant& constant) {
  const auto dtype = static_cast<plugin::DType>(constant.dtype);
  const int bits = kit::bit_width(dtype);
  std::vector<double> numbers(element_count(constant.shape).get());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    numbers[i] = kit::decode_small_float(dtype, kit::code_at(constant.bytes.data(), bits, i));
  }
  return numbers;
}

}  // namespace

ConstantPtr make_ints(const std::vector<int64_t>& values) {
  return make_constant({std::ssize(values)}, values);
}

ConstantPtr make_scalar(DType dtype, double value) {
  switch (dtype) {
    case DType::Float32:
      return scalar_from(dtype, static_cast<float>(value));
    case DType::Float64:
      return scalar_from(dtype, value);
    case DType::Float16:
    case DType::BFloat16:
      return scalar_from(dtype, encode_half(dtype, value));
    case DType::Bool:
      return scalar_from(dtype, value != 0);
    case DType::Int8:
    case DType::UInt8:
      return scalar_from(dtype, static_cast<uint8_t>(truncated(value)));
    case DType::Int16:
    case DType::UInt16:
      return scalar_from(dtype, static_cast<uint16_t>(truncated(value)));
    case DType::Int32:
    case DType::UInt32:
      return scalar_from(dtype, static_cast<uint32_t>(truncated(value)));
    case DType::Int64:
    case DType::UInt64:
      return scalar_from(dtype, truncated(value));
    default:
      raise(ErrorCode::Unsupported, "cannot write a number as {}", dtype_name(dtype));
  }
}

std::vector<double> numbers_of(const Constant& constant) {
  if (kit::is_small_float(static_cast<plugin::DType>(constant.dtype))) {
    return widened_small_floats(constant);
  }
  switch (constant.dtype) {
    case DType::Float32:
      return widened<float>(constant);
    case DType::Float64:
      return widened<double>(constant);
    case DType::Bool:
    case DType::UInt8:
      return widened<uint8_t>(constant);
    case DType::Int8:
      return widened<int8_t>(constant);
    case DType::Int16:
      return widened<int16_t>(constant);
    case DType::UInt16:
      return widened<uint16_t>(constant);
    case DType::Int32:
      return widened<int32_t>(constant);
    case DType::UInt32:
      return widened<uint32_t>(constant);
    case DType::Int64:
      return widened<int64_t>(constant);
    case DType::UInt64:
      return widened<uint64_t>(constant);
    default:
      raise(ErrorCode::Unsupported, "cannot read {} as numbers", dtype_name(constant.dtype));
  }
}

std::vector<int64_t> integers_of(const Constant& constant) {
  if (constant.dtype == DType::Int64) {
    const auto elements = constant.elements<int64_t>();
    return {elements.begin(), elements.end()};
  }
  std::vector<int64_t> integers;
  for (const double number : numbers_of(constant)) integers.push_back(truncated(number));
  return integers;
}

}  // namespace tenon
