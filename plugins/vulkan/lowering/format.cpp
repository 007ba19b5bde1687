#include "lowering/format.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tenon/kit/dtype.hpp>
#include <tenon/kit/small_floats.hpp>

#include "common.hpp"

namespace tenon::vulkan {
namespace {

/// By format.
constexpr DType kStoredAs[] = {DType::Float32, DType::Float16, DType::Float16, DType::UInt4,
                               DType::Int4,    DType::Bool,    DType::UInt8,   DType::Int8,
                               DType::UInt16,  DType::Int16,   DType::UInt32,  DType::Int32,
                               DType::Int64};
static_assert(std::size(kStoredAs) == kInt64 + 1);

constexpr float kLargestFloat16 = 65504;

template <class T>
void widen(const void* from, size_t count, float* to) {
  std::transform(static_cast<const T*>(from), static_cast<const T*>(from) + count, to,
                 [](T value) { return static_cast<float>(value); });
}

}  // namespace

Format format_of(DType dtype) {
  const auto* found = std::find(std::begin(kStoredAs), std::end(kStoredAs), dtype);
  require(found != std::end(kStoredAs),
          "a tensor is not float32, float16, bool or an integer type of 4 to 64 bits but uint64");
  return static_cast<Format>(found - std::begin(kStoredAs));
}

int bits_of(Format format) { return kit::bit_width(kStoredAs[format]); }

uint64_t bytes_for(int64_t elements, Format format) {
  return round_up<uint64_t>(divide_up<uint64_t>(elements * bits_of(format), 8), 16);
}

std::pair<float, float> range_of(Format format) {
  const auto count = static_cast<float>(1 << bits_of(format));
  const float lowest = kit::is_signed_integer(kStoredAs[format]) ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

void decode(const void* from, Format format, size_t count, float* to) {
  if (format == kFloat32) return widen<float>(from, count, to);
  if (format == kInt32) return widen<int32_t>(from, count, to);
  if (format == kUInt32) return widen<uint32_t>(from, count, to);
  if (format == kInt8) return widen<int8_t>(from, count, to);
  const int bits = bits_of(format);
  const int sign = kit::is_signed_integer(kStoredAs[format]) ? 1 << (bits - 1) : 0;
  for (size_t i = 0; i < count; ++i) {
    const auto code = static_cast<int>(kit::code_at(from, bits, static_cast<int64_t>(i)));
    const int whole = format == kBool ? std::min(code, 1) : (code ^ sign) - sign;
    to[i] = is_float(format) ? kit::float16_to_float(code) : static_cast<float>(whole);
  }
}

void encode(const float* from, size_t count, Format format, void* to) {
  if (format == kFloat32) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  const int bits = bits_of(format);
  const auto code_of = [&](float value) {
    if (!is_float(format)) return static_cast<uint32_t>(static_cast<int64_t>(value));
    const bool clamps = format == kClampedFloat16 && std::isfinite(value);
    return uint32_t{kit::float_to_float16(
        clamps ? std::clamp(value, -kLargestFloat16, kLargestFloat16) : value)};
  };
  for (size_t i = 0; i < count; ++i) {
    const uint32_t code = code_of(from[i]);
    if (bits == 32) static_cast<uint32_t*>(to)[i] = code;
    if (bits == 16) static_cast<uint16_t*>(to)[i] = static_cast<uint16_t>(code);
    if (bits == 8) static_cast<uint8_t*>(to)[i] = static_cast<uint8_t>(code);
    if (bits != 4 || i % 2 == 1) continue;
    const uint32_t next = i + 1 < count ? code_of(from[i + 1]) : 0;
    static_cast<uint8_t*>(to)[i / 2] = static_cast<uint8_t>((code & 15U) | next << 4U);
  }
}

}  // namespace tenon::vulkan
