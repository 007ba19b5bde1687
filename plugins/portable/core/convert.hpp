// Element types, and conversion between any two of them.
#pragma once

#include "core/small_floats.hpp"

namespace tenon::portable {

/// 0 for a type that this backend does not know.
int bit_width(DType dtype);
/// Of a type that is not packed.
inline size_t element_size(DType dtype) { return bit_width(dtype) / 8; }
bool is_floating(DType dtype);
bool is_signed_integer(DType dtype);

/// The lowest and highest values of an integer type or bool, as a T.
template <class T>
std::pair<T, T> integer_range(DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const int bits = dtype == DType::Bool ? 1 : bit_width(dtype) - (is_signed ? 1 : 0);
  const uint64_t highest = UINT64_MAX >> (64 - bits);
  return {static_cast<T>(is_signed ? static_cast<int64_t>(~highest) : 0), static_cast<T>(highest)};
}

/// The types that kernels compute in.
template <class T>
inline constexpr DType dtype_of = DType::Undefined;
template <>
inline constexpr DType dtype_of<float> = DType::Float32;
template <>
inline constexpr DType dtype_of<double> = DType::Float64;
template <>
inline constexpr DType dtype_of<int64_t> = DType::Int64;
template <>
inline constexpr DType dtype_of<uint64_t> = DType::UInt64;
template <>
inline constexpr DType dtype_of<bool> = DType::Bool;

/// Converts elements [begin, end) as Cast does. For a packed `to`, `begin` must start a byte.
/// Integers wrap. Floats become integers by truncation, held to 64 bits, with NaN as 0.
void convert(DType from, const void* source, DType to, void* target, int64_t begin, int64_t end,
             Rounding rounding = {});

}  // namespace tenon::portable
