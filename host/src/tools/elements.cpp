#include "tools/elements.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.hpp"

namespace tenon {
namespace {

// A floating type that C++ lacks.
struct SmallFloat {
  enum class Specials { Ieee, NanAtTop, NanAtMinusZero, None };

  DType dtype;
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + fraction_bits); }

  double decode(uint64_t code) const {
    const uint64_t magnitude = code & (sign_bit() - 1);
    const uint64_t one = uint64_t{1} << fraction_bits;
    const auto exponent = static_cast<int>(magnitude / one);
    const uint64_t fraction = magnitude % one;
    const double sign = code == magnitude ? 1 : -1;
    if (specials == Specials::Ieee && exponent == (1 << exponent_bits) - 1) {
      return fraction == 0 ? sign * HUGE_VAL : NAN;
    }
    if (specials == Specials::NanAtTop && magnitude == sign_bit() - 1) return NAN;
    if (specials == Specials::NanAtMinusZero && code == sign_bit()) return NAN;
    if (fraction_bits == 0) return std::ldexp(1.0, exponent - bias);  // it has no zero
    const auto significand = static_cast<double>(exponent == 0 ? 2 * fraction : one + fraction);
    return sign * std::ldexp(significand, exponent - bias - fraction_bits);
  }

  // Magnitudes rise with their codes, so the code is found bit by bit.
  uint64_t encode(double value) const {
    uint64_t code = 0;
    for (uint64_t bit = sign_bit() / 2; bit != 0; bit /= 2) {
      if (decode(code | bit) <= std::abs(value)) code |= bit;
    }
    return value < 0 && code != 0 && fraction_bits != 0 ? code | sign_bit() : code;
  }
};

const SmallFloat* small_float(DType dtype) {
  using enum SmallFloat::Specials;
  static constexpr SmallFloat kFormats[] = {
      {DType::Float16, 5, 10, 15, Ieee},        {DType::BFloat16, 8, 7, 127, Ieee},
      {DType::Float8E4M3FN, 4, 3, 7, NanAtTop}, {DType::Float8E4M3FNUZ, 4, 3, 8, NanAtMinusZero},
      {DType::Float8E5M2, 5, 2, 15, Ieee},      {DType::Float8E5M2FNUZ, 5, 2, 16, NanAtMinusZero},
      {DType::Float4E2M1, 2, 1, 1, None},       {DType::Float8E8M0, 8, 0, 127, NanAtTop},
  };
  const auto* found = std::ranges::find(kFormats, dtype, &SmallFloat::dtype);
  return found == std::end(kFormats) ? nullptr : found;
}

bool is_signed_integer(DType dtype) { return dtype_name(dtype).starts_with("int"); }

// Both supported architectures are little-endian.
uint64_t code_at(const Tensor& tensor, size_t index) {
  const size_t bits = dtype_bits(tensor.dtype());
  const auto* at = static_cast<const uint8_t*>(tensor.data()) + (index * bits / 8);
  if (bits < 8) return (*at >> (index * bits % 8)) & ((1U << bits) - 1);
  uint64_t code = 0;
  std::memcpy(&code, at, bits / 8);
  return code;
}

void set_code(Tensor& tensor, size_t index, uint64_t code) {
  const size_t bits = dtype_bits(tensor.dtype());
  auto* at = static_cast<uint8_t*>(tensor.data()) + (index * bits / 8);
  if (bits >= 8) {
    std::memcpy(at, &code, bits / 8);
    return;
  }
  const size_t shift = index * bits % 8;
  const uint64_t mask = ((uint64_t{1} << bits) - 1) << shift;
  *at = static_cast<uint8_t>((*at & ~mask) | ((code << shift) & mask));
}

int64_t signed_at(const Tensor& tensor, size_t index) {
  const size_t spare = 64 - dtype_bits(tensor.dtype());
  return static_cast<int64_t>(code_at(tensor, index) << spare) >> spare;
}

}  // namespace

bool is_floating(DType dtype) { return epsilon_of(dtype) != 0; }

double epsilon_of(DType dtype) {
  if (dtype == DType::Float32) return std::numeric_limits<float>::epsilon();
  if (dtype == DType::Float64) return std::numeric_limits<double>::epsilon();
  const SmallFloat* format = small_float(dtype);
  return format == nullptr ? 0 : std::ldexp(1.0, -format->fraction_bits);
}

double element_at(const Tensor& tensor, size_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) return static_cast<const float*>(tensor.data())[index];
  if (dtype == DType::Float64) return static_cast<const double*>(tensor.data())[index];
  if (const SmallFloat* format = small_float(dtype)) return format->decode(code_at(tensor, index));
  return is_signed_integer(dtype) ? static_cast<double>(signed_at(tensor, index))
                                  : static_cast<double>(code_at(tensor, index));
}

std::string element_text(const Tensor& tensor, size_t index) {
  if (is_floating(tensor.dtype())) return formatted("{:.7g}", element_at(tensor, index));
  return is_signed_integer(tensor.dtype()) ? std::to_string(signed_at(tensor, index))
                                           : std::to_string(code_at(tensor, index));
}

void set_element(Tensor& tensor, size_t index, double value) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) {
    static_cast<float*>(tensor.data())[index] = static_cast<float>(value);
  } else if (dtype == DType::Float64) {
    static_cast<double*>(tensor.data())[index] = value;
  } else if (const SmallFloat* format = small_float(dtype)) {
    set_code(tensor, index, format->encode(value));
  } else {
    set_code(tensor, index, static_cast<uint64_t>(static_cast<int64_t>(value)));
  }
}

Tensor random_elements(DType dtype, Shape shape, double low, double high, std::mt19937& random) {
  Tensor tensor = Tensor::allocate(dtype, std::move(shape)).get();
  if (tensor.byte_size() > 0) std::memset(tensor.data(), 0, tensor.byte_size());
  const bool floating = is_floating(dtype);
  if (!floating) {
    const int bits = dtype == DType::Bool ? 1 : static_cast<int>(dtype_bits(dtype));
    const double least = is_signed_integer(dtype) ? -std::ldexp(1.0, bits - 1) : 0;
    low = std::max(std::ceil(low), least);
    high = std::min(std::floor(high) + 1, least + std::ldexp(1.0, bits));
  }
  // Not uniform_real_distribution, whose numbers differ between standard libraries.
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    const double value = low + ((high - low) * 0x1p-32 * static_cast<double>(random()));
    set_element(tensor, i, floating ? value : std::floor(value));
  }
  return tensor;
}

}  // namespace tenon
