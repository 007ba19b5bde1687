// Element types, and conversion between any two of them.
#pragma once

#include <tenon/kit/small_floats.hpp>

#include "core/basics.hpp"

namespace tenon::portable {

using kit::bit_width;
using kit::dtype_of;
using kit::is_floating;
using kit::is_signed_integer;
using kit::Rounding;

/// Of a type that is not packed.
inline size_t element_size(DType dtype) { return bit_width(dtype) / 8; }

/// The lowest and highest values of an integer type or bool, as a T.
template <class T>
std::pair<T, T> integer_range(DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const int bits = dtype == DType::Bool ? 1 : bit_width(dtype) - (is_signed ? 1 : 0);
  const uint64_t highest = UINT64_MAX >> (64 - bits);
  return {static_cast<T>(is_signed ? static_cast<int64_t>(~highest) : 0), static_cast<T>(highest)};
}

/// Converts elements [begin, end) as Cast does. For a packed `to`, `begin` must start a byte.
/// Integers wrap. Floats become integers by truncation, held to 64 bits, with NaN as 0.
void convert(DType from, const void* source, DType to, void* target, int64_t begin, int64_t end,
             Rounding rounding = {});

}  // namespace tenon::portable
