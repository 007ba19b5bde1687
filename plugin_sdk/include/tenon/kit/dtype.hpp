// Facts about element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tenon/plugin/tensor.hpp>

namespace tenon::kit {

template <class T>
inline constexpr plugin::DType dtype_of = plugin::DType::Undefined;
template <>
inline constexpr plugin::DType dtype_of<float> = plugin::DType::Float32;
template <>
inline constexpr plugin::DType dtype_of<double> = plugin::DType::Float64;
template <>
inline constexpr plugin::DType dtype_of<bool> = plugin::DType::Bool;
template <>
inline constexpr plugin::DType dtype_of<int8_t> = plugin::DType::Int8;
template <>
inline constexpr plugin::DType dtype_of<int16_t> = plugin::DType::Int16;
template <>
inline constexpr plugin::DType dtype_of<int32_t> = plugin::DType::Int32;
template <>
inline constexpr plugin::DType dtype_of<int64_t> = plugin::DType::Int64;
template <>
inline constexpr plugin::DType dtype_of<uint8_t> = plugin::DType::UInt8;
template <>
inline constexpr plugin::DType dtype_of<uint16_t> = plugin::DType::UInt16;
template <>
inline constexpr plugin::DType dtype_of<uint32_t> = plugin::DType::UInt32;
template <>
inline constexpr plugin::DType dtype_of<uint64_t> = plugin::DType::UInt64;

/// Of one element; 0 for a type that is not known.
constexpr int bit_width(plugin::DType dtype) {
  using plugin::DType;
  switch (dtype) {
    case DType::String:
      return static_cast<int>(8 * sizeof(TenonString));
    case DType::Float64:
    case DType::Int64:
    case DType::UInt64:
      return 64;
    case DType::Float32:
    case DType::Int32:
    case DType::UInt32:
      return 32;
    case DType::Float16:
    case DType::BFloat16:
    case DType::Int16:
    case DType::UInt16:
      return 16;
    case DType::Bool:
    case DType::Int8:
    case DType::UInt8:
    case DType::Float8E4M3FN:
    case DType::Float8E4M3FNUZ:
    case DType::Float8E5M2:
    case DType::Float8E5M2FNUZ:
    case DType::Float8E8M0:
      return 8;
    case DType::Int4:
    case DType::UInt4:
    case DType::Float4E2M1:
      return 4;
    case DType::Int2:
    case DType::UInt2:
      return 2;
    default:
      return 0;
  }
}

constexpr bool is_floating(plugin::DType dtype) {
  using plugin::DType;
  return dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16 ||
         (dtype >= DType::BFloat16 && dtype <= DType::Float8E5M2FNUZ) ||
         dtype == DType::Float4E2M1 || dtype == DType::Float8E8M0;
}

constexpr bool is_signed_integer(plugin::DType dtype) {
  using plugin::DType;
  return dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Int16 ||
         dtype == DType::Int8 || dtype == DType::Int4 || dtype == DType::Int2;
}

/// Element `index` of a type of 2 to 16 bits, as its bits. Packed types have the low bits first.
inline uint32_t code_at(const void* data, int bits, int64_t index) {
  if (bits == 16) return static_cast<const uint16_t*>(data)[index];
  const int64_t bit = index * bits;
  return (static_cast<const uint8_t*>(data)[bit / 8] >> (bit % 8)) & ((1U << bits) - 1);
}

}  // namespace tenon::kit
