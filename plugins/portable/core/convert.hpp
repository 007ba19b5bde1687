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
