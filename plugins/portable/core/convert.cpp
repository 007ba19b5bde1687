// Every conversion passes through one of four wide types, so the code grows with the number of
// types and not with its square.
#include "core/convert.hpp"

#include <cmath>
#include <cstring>

namespace tenon::portable {
namespace {

using kit::code_at;

/// Codes must be set in order: the first of a byte clears the rest.
void set_code(void* data, int bits, int64_t index, uint32_t code) {
  if (bits == 16) {
    static_cast<uint16_t*>(data)[index] = static_cast<uint16_t>(code);
    return;
  }
  const int64_t bit = index * bits;
  uint8_t& byte = static_cast<uint8_t*>(data)[bit / 8];
  byte = (bit % 8 == 0 ? 0 : byte) | ((code & ((1U << bits) - 1)) << (bit % 8));
}

template <class To, class From>
To cast_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    if (std::fabs(value) < 0x1p63) return static_cast<To>(static_cast<int64_t>(value));
    if (std::isnan(value)) return 0;
    if (value < 0) return static_cast<To>(INT64_MIN);
    if (!std::is_same_v<To, uint64_t>) return static_cast<To>(INT64_MAX);
    return static_cast<To>(value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class To, class From>
void cast_numbers(const From* source, To* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) target[i] = cast_number<To>(source[i]);
}

void load_integers(DType from, const void* source, int64_t first, int64_t count, int64_t* wide) {
  const auto load = [&](auto type) {
    cast_numbers(static_cast<const decltype(type)*>(source) + first, wide, count);
  };
  if (from == DType::Int32) return load(int32_t());
  if (from == DType::UInt32) return load(uint32_t());
  if (from == DType::Int8) return load(int8_t());
  if (from == DType::UInt8) return load(uint8_t());
  const int bits = bit_width(from);
  const int64_t sign = is_signed_integer(from) ? int64_t{1} << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t code = code_at(source, bits, first + i);
    wide[i] = from == DType::Bool ? static_cast<int64_t>(code != 0) : (code ^ sign) - sign;
  }
}

template <class Wide>
void store_numbers(const Wide* wide, DType to, void* target, int64_t first, int64_t count,
                   Rounding rounding) {
  const auto store = [&](auto type) {
    cast_numbers(wide, static_cast<decltype(type)*>(target) + first, count);
  };
  if (to == DType::Float32) return store(float());
  if (to == DType::Float64) return store(double());
  if (to == DType::Bool) return store(bool());
  if (to == DType::Int64) return store(int64_t());
  if (to == DType::UInt64) return store(uint64_t());
  if (to == DType::Int32 || to == DType::UInt32) return store(uint32_t());
  if (to == DType::Int8 || to == DType::UInt8) return store(uint8_t());
  const int bits = bit_width(to);
  const bool floating = is_floating(to);
  for (int64_t i = 0; i < count; ++i) {
    set_code(target, bits, first + i,
             floating ? kit::encode_small_float(to, static_cast<double>(wide[i]), rounding)
                      : cast_number<uint32_t>(wide[i]));
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t begin, int64_t end,
             Rounding rounding) {
  if (begin >= end) return;
  const int bits = bit_width(from);
  if (from == to) {
    const int64_t first = begin * bits / 8;
    std::memcpy(static_cast<char*>(target) + first, static_cast<const char*>(source) + first,
                ceil_div(end * bits, 8) - first);
    return;
  }
  if (from == DType::Float16 && to == DType::Float32) {
    const auto* halves = static_cast<const uint16_t*>(source);
    auto* floats = static_cast<float*>(target);
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) floats[i] = kit::float16_to_float(halves[i]);
    return;
  }
  if (from == DType::Float32 && to == DType::Float16) {
    const auto* floats = static_cast<const float*>(source);
    auto* halves = static_cast<uint16_t*>(target);
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) halves[i] = kit::float_to_float16(floats[i]);
    return;
  }
  const auto store_all = [&](auto type) {
    const auto* wide = static_cast<const decltype(type)*>(source);
    store_numbers(wide + begin, to, target, begin, end - begin, rounding);
  };
  if (from == DType::Float32) return store_all(float());
  if (from == DType::Float64) return store_all(double());
  if (from == DType::Int64) return store_all(int64_t());
  if (from == DType::UInt64) return store_all(uint64_t());

  constexpr int64_t kBlock = 512;
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    if (is_floating(from)) {
      std::array<float, kBlock> wide;
      for (int64_t i = 0; i < count; ++i) {
        wide[i] = kit::decode_small_float(from, code_at(source, bits, first + i));
      }
      store_numbers(wide.data(), to, target, first, count, rounding);
    } else {
      std::array<int64_t, kBlock> wide;
      load_integers(from, source, first, count, wide.data());
      store_numbers(wide.data(), to, target, first, count, rounding);
    }
  }
}

}  // namespace tenon::portable
