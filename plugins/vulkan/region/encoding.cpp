#include "region/encoding.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace tenon::vulkan {
namespace {

template <class To, class From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

constexpr uint32_t kFloatInfinity = 0x7f800000;
constexpr uint32_t kHalfInfinity = 0x7c00;
/// float32's bits for float16's least normal number, and the difference of their exponent biases.
constexpr uint32_t kLeastNormalHalf = 113 << 23;
constexpr uint32_t kBiasDifference = 112 << 23;

/// Rounds to nearest, ties to even.
uint16_t to_half(float value) {
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t size = bits & 0x7fffffff;
  if (size >= kFloatInfinity) return sign | kHalfInfinity | (size > kFloatInfinity ? 0x200 : 0);
  if (size < kLeastNormalHalf) {
    // In [0.5, 1), float32's last place is float16's least subnormal, so the addition rounds.
    return sign | (same_bits<uint32_t>(same_bits<float>(size) + 0.5F) - same_bits<uint32_t>(0.5F));
  }
  const uint32_t rounded = (size - kBiasDifference + 0xfff + (size >> 13 & 1)) >> 13;
  return sign | std::min(rounded, kHalfInfinity - 1);
}

float from_half(uint16_t half) {
  const uint32_t size = half & 0x7fffU;
  float value = same_bits<float>((size << 13) + kBiasDifference);
  if (size >= kHalfInfinity) value = same_bits<float>(size << 13 | kFloatInfinity);
  if (size < 0x400) value = static_cast<float>(size) * 0x1p-24F;
  return (half & 0x8000) != 0 ? -value : value;
}

}  // namespace

void encode(const void* from, plugin::DType dtype, size_t count, bool fp16, std::byte* to) {
  const bool is_bool = dtype == plugin::DType::Bool;
  if (!is_bool && !fp16) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const float value = is_bool ? static_cast<float>(static_cast<const uint8_t*>(from)[i] != 0)
                                : static_cast<const float*>(from)[i];
    if (fp16) {
      reinterpret_cast<uint16_t*>(to)[i] = to_half(value);
    } else {
      reinterpret_cast<float*>(to)[i] = value;
    }
  }
}

void decode(const std::byte* from, size_t count, bool fp16, float* to) {
  if (!fp16) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  for (size_t i = 0; i < count; ++i) to[i] = from_half(reinterpret_cast<const uint16_t*>(from)[i]);
}

}  // namespace tenon::vulkan
