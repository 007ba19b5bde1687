#include "core/small_floats.hpp"

#include <cmath>
#include <cstring>

namespace tenon::portable {
namespace {

struct FloatFormat {
  enum Specials {
    kIeee,          // infinities and NaNs above the largest number
    kNanOnTop,      // no infinity; all ones is NaN
    kNanAtNegZero,  // no infinity and no negative zero, whose code is NaN
    kFiniteOnly,
  };

  uint32_t sign;
  int mantissa_bits;
  int bias;
  uint32_t largest;
  Specials specials;
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return {0x8000, 10, 15, 0x7BFF, FloatFormat::kIeee};
    case DType::BFloat16:
      return {0x8000, 7, 127, 0x7F7F, FloatFormat::kIeee};
    case DType::Float8E4M3FN:
      return {0x80, 3, 7, 0x7E, FloatFormat::kNanOnTop};
    case DType::Float8E4M3FNUZ:
      return {0x80, 3, 8, 0x7F, FloatFormat::kNanAtNegZero};
    case DType::Float8E5M2:
      return {0x80, 2, 15, 0x7B, FloatFormat::kIeee};
    case DType::Float8E5M2FNUZ:
      return {0x80, 2, 16, 0x7F, FloatFormat::kNanAtNegZero};
    default:
      return {0x8, 1, 1, 0x7, FloatFormat::kFiniteOnly};
  }
}

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

/// Far quicker than std::ldexp, for the exponents of normal doubles.
double power_of_two(int exponent) {
  const uint64_t bits = static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissaBits;
  double value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

int exponent_of(double magnitude) {
  uint64_t bits = 0;
  std::memcpy(&bits, &magnitude, sizeof(bits));
  return static_cast<int>(bits >> kDoubleMantissaBits) - kDoubleBias;
}

// FLOAT8E8M0 is an exponent alone: no sign and no zero.
constexpr uint32_t kExponentOnlyNan = 0xFF;
constexpr int kExponentOnlyBias = 127;

uint32_t encode_exponent_only(double value, Rounding rounding) {
  if (std::isnan(value)) return kExponentOnlyNan;
  const double magnitude = std::fabs(value);
  int exponent = exponent_of(magnitude);
  if (std::isnormal(magnitude)) {
    const double mantissa = magnitude / power_of_two(exponent);
    if (rounding.exponent_mode == Rounding::Mode::Up && mantissa > 1) ++exponent;
    if (rounding.exponent_mode == Rounding::Mode::Nearest && mantissa >= 1.5) ++exponent;
  }
  if (!rounding.saturate && std::abs(exponent) > kExponentOnlyBias) return kExponentOnlyNan;
  return std::clamp(exponent, -kExponentOnlyBias, kExponentOnlyBias) + kExponentOnlyBias;
}

}  // namespace

float decode_small_float(DType dtype, uint32_t code) {
  if (dtype == DType::Float8E8M0) {
    if (code == kExponentOnlyNan) return NAN;
    return static_cast<float>(power_of_two(static_cast<int>(code) - kExponentOnlyBias));
  }
  const FloatFormat format = format_of(dtype);
  if (format.specials == FloatFormat::kNanAtNegZero && code == format.sign) return NAN;
  const float sign = (code & format.sign) != 0 ? -1.0F : 1.0F;
  code &= format.sign - 1;
  if (code > format.largest) {
    const bool infinite = format.specials == FloatFormat::kIeee && code == format.largest + 1;
    return std::copysign(infinite ? INFINITY : NAN, sign);
  }
  const uint32_t one = 1U << format.mantissa_bits;
  const int exponent = static_cast<int>(code >> format.mantissa_bits);
  const uint32_t mantissa = exponent == 0 ? code : (code & (one - 1)) | one;
  const double unit = power_of_two(std::max(exponent, 1) - format.bias - format.mantissa_bits);
  return sign * static_cast<float>(mantissa * unit);
}

uint32_t encode_small_float(DType dtype, double value, Rounding rounding) {
  if (dtype == DType::Float8E8M0) return encode_exponent_only(value, rounding);
  const FloatFormat format = format_of(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  uint32_t nan = format.sign;
  if (format.specials == FloatFormat::kNanOnTop) nan = sign | (format.sign - 1);
  if (format.specials == FloatFormat::kIeee) {
    nan = sign | (format.largest + 1) | (1U << (format.mantissa_bits - 1));
  }
  if (std::isnan(value)) return nan;

  // Counting in units of the last place makes a carry run into the exponent by itself.
  const double magnitude = std::min(std::fabs(value), 0x1p200);
  const int exponent = std::max(exponent_of(magnitude), 1 - format.bias);
  const auto units =
      static_cast<uint32_t>(std::lrint(magnitude * power_of_two(format.mantissa_bits - exponent)));
  const uint32_t code =
      (static_cast<uint32_t>(exponent + format.bias - 1) << format.mantissa_bits) + units;

  if (code == 0 && format.specials == FloatFormat::kNanAtNegZero) return 0;
  if (code <= format.largest) return sign | code;
  const bool is_byte = format.sign == 0x80;
  if (format.specials == FloatFormat::kFiniteOnly || (is_byte && rounding.saturate)) {
    return sign | format.largest;
  }
  return format.specials == FloatFormat::kIeee ? sign | (format.largest + 1) : nan;
}

}  // namespace tenon::portable
