// Exact products of 8-bit integers, and what comes before and after them.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_INTEGER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_INTEGER_INL
#undef TENON_ONEDNN_INTEGER_INL
#else
#define TENON_ONEDNN_INTEGER_INL
#endif

#include <cstdint>

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVector = hn::Vec<Integers>;

// Highway has no products of bytes.
#if HWY_TARGET == HWY_AVX3
inline constexpr bool kMultipliesBytes = true;
HWY_INLINE IntegerVector word_pairs(IntegerVector a, IntegerVector b) {
  return {_mm512_madd_epi16(a.raw, b.raw)};
}
HWY_INLINE IntegerVector byte_pairs(IntegerVector a, IntegerVector b) {
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
}
#elif HWY_TARGET == HWY_AVX2
inline constexpr bool kMultipliesBytes = true;
HWY_INLINE IntegerVector word_pairs(IntegerVector a, IntegerVector b) {
  return {_mm256_madd_epi16(a.raw, b.raw)};
}
HWY_INLINE IntegerVector byte_pairs(IntegerVector a, IntegerVector b) {
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
}
#else
inline constexpr bool kMultipliesBytes = false;
HWY_INLINE IntegerVector word_pairs(IntegerVector a, IntegerVector b) {
  const auto low = [](IntegerVector v)
                       HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
  return hn::Add(hn::Mul(low(a), low(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
}
/// Only declared: no kernel of this target calls it.
IntegerVector byte_pairs(IntegerVector a, IntegerVector b);
#endif

/// The product kernel keeps 32-bit words of any kind in vectors of floats.
template <Packing kPacking>
HWY_INLINE Vector multiply_add(Vector input, Vector weights, Vector sums) {
  if constexpr (!is_integer(kPacking)) return hn::MulAdd(input, weights, sums);
  const IntegerVector a = hn::BitCast(Integers(), input);
  const IntegerVector b = hn::BitCast(Integers(), weights);
  IntegerVector total = hn::BitCast(Integers(), sums);
  if constexpr (kPacking == Packing::Words) {
    total = hn::Add(total, word_pairs(a, b));
  } else if constexpr (kPacking == Packing::SmallBytes) {
    total = hn::Add(total, word_pairs(byte_pairs(a, b), hn::Set(Integers(), 0x10001)));
  }
#if HWY_TARGET == HWY_AVX3
  // In assembly, so that the rest of this target's code needs no VNNI.
  if constexpr (kPacking == Packing::Bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total.raw) : "v"(a.raw), "v"(b.raw));
  }
#endif
  return hn::BitCast(Floats(), total);
}

template <Packing kPacking>
HWY_INLINE Vector add_sums(Vector a, Vector b) {
  if constexpr (!is_integer(kPacking)) return hn::Add(a, b);
  return hn::BitCast(Floats(), hn::Add(hn::BitCast(Integers(), a), hn::BitCast(Integers(), b)));
}

inline void finish_sums(const Sums& given, float* row, size_t count) {
  const Sums sums = given;
  for (size_t c = 0; c < count; c += kLanes) {
    const size_t left = count - c;
    IntegerVector total = hn::BitCast(Integers(), load_some(row + c, left));
    total = hn::Sub(total, hn::Mul(hn::LoadU(Integers(), sums.column_sums + c),
                                   hn::Set(Integers(), sums.input_zero)));
    if (sums.row_sum != 0) {
      total = hn::Add(total, hn::Mul(hn::LoadU(Integers(), sums.column_offsets + c),
                                     hn::Set(Integers(), sums.row_sum)));
    }
    Vector result = hn::BitCast(Floats(), total);
    if (sums.scales != nullptr) {
      result = hn::Mul(hn::ConvertTo(Floats(), total),
                       sums.scales_vary ? load_some(sums.scales + c, left) : splat(*sums.scales));
      if (sums.bias != nullptr) result = hn::Add(result, load_some(sums.bias + c, left));
      if (sums.addend != nullptr) result = hn::Add(result, load_some(sums.addend + c, left));
    }
    store_some(result, row + c, left);
  }
}

inline Limits limits_of(const float* input, size_t count) {
  Vector low = zero();
  Vector high = zero();
  for (size_t i = 0; i < count; i += kLanes) {
    const Vector x = load_some(input + i, count - i);
    low = hn::IfThenElse(hn::Lt(x, low), x, low);
    high = hn::IfThenElse(hn::Gt(x, high), x, high);
  }
  return {hn::GetLane(hn::MinOfLanes(Floats(), low)), hn::GetLane(hn::MaxOfLanes(Floats(), high))};
}

inline void quantize(const float* input, float scale, float zero_point, uint8_t* output,
                     size_t count) {
  const hn::Rebind<uint8_t, Floats> bytes;
  for (size_t i = 0; i < count; i += kLanes) {
    const Vector x = hn::Round(hn::Div(load_some(input + i, count - i), splat(scale)));
    const Vector moved = hn::Add(x, splat(zero_point));
    const Vector held = hn::IfThenElseZero(hn::Gt(moved, zero()), hn::Min(moved, splat(255)));
    uint8_t rest[kLanes];
    const bool whole = i + kLanes <= count;
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(Integers(), held)), bytes,
               whole ? output + i : rest);
    if (!whole) std::memcpy(output + i, rest, count - i);
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
