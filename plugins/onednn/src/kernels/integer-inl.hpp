// The instructions that multiply 8-bit integers.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_INTEGER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_INTEGER_INL
#undef TENON_ONEDNN_INTEGER_INL
#else
#define TENON_ONEDNN_INTEGER_INL
#endif

#include <cstdint>

#include "kernels/bytes.hpp"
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
#if HWY_ARCH_ARM_A64
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  return IntegerVector(
      vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  const auto low = [](IntegerVector v)
                       HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
  return hn::Add(hn::Mul(low(a), low(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}
/// Only declared: no kernel of this target calls it.
IntegerVector byte_pairs(IntegerVector a, IntegerVector b);
#endif

/// Arm's dot product takes two signed operands, so there add_dots() takes this from each unsigned
/// byte. Its callers start their sums that much higher.
constexpr int32_t dot_shift(Packing packing) {
  return HWY_ARCH_ARM_A64 && packing == Packing::Bytes ? 128 : 0;
}

/// Adds the dot product of each 32-bit word of `a`, which is unsigned, and of `b`.
template <Packing kPacking>
HWY_INLINE IntegerVector add_dots(IntegerVector a, IntegerVector b, IntegerVector total) {
  if constexpr (kPacking == Packing::Words) {
#if HWY_TARGET == HWY_AVX2
    // Left to itself, GCC does a tile's multiplications first, and spills its sums.
    __m256i products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(total.raw), "=&x"(products)
            : "x"(a.raw), "x"(b.raw));
#else
    total = hn::Add(total, word_pairs(a, b));
#endif
  } else if constexpr (kPacking == Packing::SmallBytes) {
    total = hn::Add(total, word_pairs(byte_pairs(a, b), hn::Set(Integers(), 0x10001)));
  }
#if HWY_TARGET == HWY_AVX3
  // In assembly, so that the rest of this target's code needs no VNNI.
  if constexpr (kPacking == Packing::Bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total.raw) : "v"(a.raw), "v"(b.raw));
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kPacking == Packing::Bytes) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total.raw) : "x"(a.raw), "x"(b.raw));
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (kPacking == Packing::Bytes) {
    const IntegerVector centred = hn::Xor(a, hn::Set(Integers(), static_cast<int32_t>(0x80808080)));
#ifdef __ARM_FEATURE_DOTPROD
    total.raw =
        vdotq_s32(total.raw, vreinterpretq_s8_s32(centred.raw), vreinterpretq_s8_s32(b.raw));
#else
    // Only the assembler is told, so that the rest of the code runs on any ARMv8.
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(total.raw)
            : "w"(centred.raw), "w"(b.raw));
#endif
  }
#endif
  return total;
}

/// The same on words that are kept in vectors of floats.
template <Packing kPacking>
HWY_INLINE Vector multiply_add(Vector input, Vector weights, Vector sums) {
  const auto words = [](Vector v) HWY_ATTR { return hn::BitCast(Integers(), v); };
  return hn::BitCast(Floats(), add_dots<kPacking>(words(input), words(weights), words(sums)));
}

HWY_INLINE IntegerVector load_words(const float* from) {
  return hn::BitCast(Integers(), load(from));
}

inline Limits limits_of(const float* input, size_t count) {
  Vector lows[4] = {zero(), zero(), zero(), zero()};
  Vector highs[4] = {zero(), zero(), zero(), zero()};
  const auto take = [&](size_t v, Vector x) HWY_ATTR {
    lows[v] = hn::IfThenElse(hn::Lt(x, lows[v]), x, lows[v]);
    highs[v] = hn::IfThenElse(hn::Gt(x, highs[v]), x, highs[v]);
  };
  size_t i = 0;
  for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
    for_each_register<1, 4>([&](size_t /*r*/, size_t v)
                                HWY_ATTR { take(v, load(input + i + (v * kLanes))); });
  }
  for (; i < count; i += kLanes) take(0, load_some(input + i, count - i));
  const Vector low = hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3]));
  const Vector high = hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3]));
  return {hn::GetLane(hn::MinOfLanes(Floats(), low)), hn::GetLane(hn::MaxOfLanes(Floats(), high))};
}

/// The part of an int32 bias that can start a sum. Quantisers give a nearly dead feature a bias at
/// the very end of the range, where the sum would wrap, so a large one is added to `real` instead.
HWY_INLINE IntegerVector split_bias(IntegerVector whole, Vector scale, Vector& real) {
  const Vector size = hn::ConvertTo(Floats(), whole);
  const auto is_large = hn::Gt(hn::Abs(size), splat(0x1p30F));
  real = hn::IfThenElse(is_large, hn::MulAdd(size, scale, real), real);
  return hn::BitCast(Integers(), hn::IfThenZeroElse(is_large, hn::BitCast(Floats(), whole)));
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
