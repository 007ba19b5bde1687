#include "graph/literals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.hpp"

namespace tenon {
namespace {

// The layout of a 16-bit float.
struct HalfFormat {
  int fraction_bits;
  int bias;

  int smallest_exponent() const { return 1 - bias; }
  int one() const { return 1 << fraction_bits; }
  int infinity() const { return ((2 * bias) + 1) << fraction_bits; }
};

constexpr HalfFormat kFloat16{10, 15};
constexpr HalfFormat kBFloat16{7, 127};
constexpr int kHalfSign = 0x8000;

uint16_t encode_half(double value, HalfFormat format) {
  const int sign = std::signbit(value) ? kHalfSign : 0;
  if (std::isnan(value)) return static_cast<uint16_t>(format.infinity() + (format.one() / 2));
  if (std::isinf(value)) return static_cast<uint16_t>(sign + format.infinity());
  if (value == 0) return static_cast<uint16_t>(sign);
  const int exponent = std::max(std::ilogb(value), format.smallest_exponent());
  // The leading one, and a carry from rounding, both add into the exponent's field.
  const int digits = static_cast<int>(
      std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const int bits = ((exponent - format.smallest_exponent()) * format.one()) + digits;
  return static_cast<uint16_t>(sign + std::min(bits, format.infinity()));
}

double decode_half(uint16_t half, HalfFormat format) {
  const int bits = half % kHalfSign;
  if (bits > format.infinity()) return std::numeric_limits<double>::quiet_NaN();
  const int field = bits / format.one();
  const int digits = (bits % format.one()) + (field == 0 ? 0 : format.one());
  const double magnitude =
      bits == format.infinity()
          ? std::numeric_limits<double>::infinity()
          : std::ldexp(digits, std::max(field, 1) - format.bias - format.fraction_bits);
  return half >= kHalfSign ? -magnitude : magnitude;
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

std::vector<double> widened_halves(const Constant& constant, HalfFormat format) {
  std::vector<double> numbers;
  for (const uint16_t half : constant.elements<uint16_t>()) {
    numbers.push_back(decode_half(half, format));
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
      return scalar_from(dtype, encode_half(value, kFloat16));
    case DType::BFloat16:
      return scalar_from(dtype, encode_half(value, kBFloat16));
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
  switch (constant.dtype) {
    case DType::Float32:
      return widened<float>(constant);
    case DType::Float64:
      return widened<double>(constant);
    case DType::Float16:
      return widened_halves(constant, kFloat16);
    case DType::BFloat16:
      return widened_halves(constant, kBFloat16);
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
