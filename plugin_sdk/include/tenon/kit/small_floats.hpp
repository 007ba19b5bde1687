// Floating-point formats of 16 bits and fewer.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <tenon/kit/dtype.hpp>

namespace tenon::kit {

/// Cast's attributes, which only the 8-bit floats heed.
struct Rounding {
  enum class Mode { Up, Down, Nearest };

  bool saturate = true;
  Mode exponent_mode = Mode::Up;
};

namespace detail {

template <class To, class From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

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

inline FloatFormat format_of(plugin::DType dtype) {
  using plugin::DType;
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

inline constexpr int kDoubleMantissaBits = 52;
inline constexpr int kDoubleBias = 1023;

/// Far quicker than std::ldexp, for the exponents of normal doubles.
inline double power_of_two(int exponent) {
  return same_bits<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissaBits);
}

inline int exponent_of(double magnitude) {
  return static_cast<int>(same_bits<uint64_t>(magnitude) >> kDoubleMantissaBits) - kDoubleBias;
}

// FLOAT8E8M0 is an exponent alone: no sign and no zero.
inline constexpr uint32_t kExponentOnlyNan = 0xFF;
inline constexpr int kExponentOnlyBias = 127;

inline uint32_t encode_exponent_only(double value, Rounding rounding) {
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

}  // namespace detail

/// Whether it is a floating type of 16 bits or fewer, which is what the calls below take.
constexpr bool is_small_float(plugin::DType dtype) {
  return is_floating(dtype) && bit_width(dtype) <= 16;
}

/// The distance from 1 to the next number.
inline double small_float_epsilon(plugin::DType dtype) {
  if (dtype == plugin::DType::Float8E8M0) return 1;
  return detail::power_of_two(-detail::format_of(dtype).mantissa_bits);
}

inline float decode_small_float(plugin::DType dtype, uint32_t code) {
  using namespace detail;
  if (dtype == plugin::DType::Float8E8M0) {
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

/// As Cast does: to nearest, ties to even.
inline uint32_t encode_small_float(plugin::DType dtype, double value, Rounding rounding = {}) {
  using namespace detail;
  if (dtype == plugin::DType::Float8E8M0) return encode_exponent_only(value, rounding);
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

// The 16-bit formats again, for loops: the same results, in a few instructions that vectorise.

inline float float16_to_float(uint16_t code) {
  using detail::same_bits;
  const uint32_t size = code & 0x7FFFU;
  const uint32_t normal = (size << 13) + (size >= 0x7C00 ? 224U << 23 : 112U << 23);
  const auto subnormal = same_bits<uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
  return same_bits<float>((size < 0x400 ? subnormal : normal) | (code & 0x8000U) << 16);
}

inline uint16_t float_to_float16(float value) {
  using detail::same_bits;
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t size = bits & 0x7FFFFFFF;
  // In [0.5, 1), float32's last place is float16's least subnormal, so the addition rounds.
  const uint32_t subnormal =
      same_bits<uint32_t>(same_bits<float>(size) + 0.5F) - same_bits<uint32_t>(0.5F);
  const uint32_t normal = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const uint32_t finite = size < 113U << 23 ? subnormal : std::min(normal, 0x7C00U);
  return static_cast<uint16_t>((size > 0x7F800000 ? 0x7E00 : finite) | (bits >> 16 & 0x8000));
}

inline float bfloat16_to_float(uint16_t code) {
  return detail::same_bits<float>(static_cast<uint32_t>(code) << 16);
}

inline uint16_t float_to_bfloat16(float value) {
  const auto bits = detail::same_bits<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000)
    return static_cast<uint16_t>((bits >> 16 & 0x8000) | 0x7FC0);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace tenon::kit
