// Conversions to and from bytes, and functions of them.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_BYTE_ELEMENTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_BYTE_ELEMENTS_INL
#undef TENON_ONEDNN_BYTE_ELEMENTS_INL
#else
#define TENON_ONEDNN_BYTE_ELEMENTS_INL
#endif

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// A panel's worth of numbers from 0 to 255, or the first `count` of them.
HWY_INLINE void store_bytes(IntegerVector low, IntegerVector high, uint8_t* to, size_t count) {
#if HWY_TARGET == HWY_AVX3
  const __m512i words = _mm512_packs_epi32(low.raw, high.raw);
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
  const hn::Vec512<uint8_t> all = {
      _mm512_maskz_permutexvar_epi32(0xFF, order, _mm512_packus_epi16(words, words))};
  const hn::Full256<uint8_t> half;
  if (HWY_LIKELY(count >= kPanel)) return hn::StoreU(hn::LowerHalf(all), half, to);
  hn::BlendedStore(hn::LowerHalf(all), hn::FirstN(half, count), half, to);
#else
  uint8_t rest[kPanel];
  uint8_t* target = HWY_LIKELY(count >= kPanel) ? to : rest;
#if HWY_TARGET == HWY_AVX2
  const __m256i words = _mm256_packs_epi32(low.raw, high.raw);
  const hn::Vec256<uint8_t> all = {_mm256_permutevar8x32_epi32(
      _mm256_packus_epi16(words, words), _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0))};
  hn::StoreU(hn::LowerHalf(all), hn::Full128<uint8_t>(), target);
#else
  const hn::Rebind<uint8_t, Floats> bytes;
  hn::StoreU(hn::DemoteTo(bytes, low), bytes, target);
  hn::StoreU(hn::DemoteTo(bytes, high), bytes, target + kLanes);
#endif
  if (count < kPanel) std::memcpy(to, rest, count);
#endif
}

/// A whole vector of them, however few are wanted.
HWY_INLINE Vector load_bytes(const uint8_t* from) {
  const hn::Rebind<uint8_t, Floats> bytes;
  return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), hn::LoadU(bytes, from)));
}

/// Of a number that an int32 holds, with ties to even.
HWY_INLINE IntegerVector nearest_integer(Vector x) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maskz_cvtps_epi32(0xFFFF, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvtps_epi32(x.raw)};
#else
  return hn::ConvertTo(Integers(), hn::Round(x));
#endif
}

/// A ByteRounding of numbers that are over its scale already.
struct Rounder {
  HWY_INLINE explicit Rounder(const ByteRounding& given)
      : low(splat(given.low)), high(splat(given.high)), zero(hn::Set(Integers(), given.zero)) {}

  HWY_INLINE Vector held(Vector x) const { return hn::Min(hn::Max(x, low), high); }
  HWY_INLINE IntegerVector byte(Vector x) const { return hn::Add(nearest_integer(held(x)), zero); }

  Vector low;
  Vector high;
  IntegerVector zero;
};

inline void quantize(const float* input, float scale, float zero_point, float if_nan,
                     uint8_t* output, size_t count) {
  const Rounder rounder({scale, -zero_point, 255 - zero_point, static_cast<int32_t>(zero_point)});
  const auto byte = [&](size_t at) HWY_ATTR {
    const Vector x = hn::Div(load_some(input + at, count - at), splat(scale));
    return rounder.byte(hn::IfThenElse(hn::Eq(x, x), x, splat(if_nan - zero_point)));
  };
  for (size_t i = 0; i < count; i += kPanel) {
    store_bytes(byte(i), byte(i + kLanes < count ? i + kLanes : i), output + i, count - i);
  }
}

inline void dequantize(const uint8_t* input, float scale, float zero_point, float* output,
                       size_t count) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(hn::Mul(hn::Sub(load_bytes(input + i), splat(zero_point)), splat(scale)), output + i);
  }
  for (; i < count; ++i) output[i] = (static_cast<float>(input[i]) - zero_point) * scale;
}

inline void look_up(const uint8_t* table, const uint8_t* input, uint8_t* output, size_t count) {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vbmi")) {
    const hn::ScalableTag<uint8_t> bytes;
    for (size_t i = 0; i < count; i += 64) {
      const auto wanted = hn::FirstN(bytes, std::min<size_t>(count - i, 64));
      const auto codes = hn::MaskedLoad(wanted, bytes, input + i);
      // In assembly, so that the rest of this target's code needs no VBMI.
      const auto pick = [&](const uint8_t* half) HWY_ATTR {
        auto picked = codes;
        __asm__("vpermi2b %2, %1, %0"
                : "+v"(picked.raw)
                : "v"(hn::LoadU(bytes, half).raw), "v"(hn::LoadU(bytes, half + 64).raw));
        return picked;
      };
      const auto is_high = hn::TestBit(codes, hn::Set(bytes, 128));
      hn::BlendedStore(hn::IfThenElse(is_high, pick(table + 128), pick(table)), wanted, bytes,
                       output + i);
    }
    return;
  }
#endif
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) output[i] = table[input[i]];
}

inline void pool_bytes(const BytePatches& given, size_t pixels, uint8_t* output) {
  const BytePatches patches = given;
  const hn::ScalableTag<uint8_t> bytes;
  constexpr size_t kWidth = hn::MaxLanes(hn::ScalableTag<uint8_t>());
  const size_t channels = patches.run_length;
  for (size_t pixel = 0; pixel < pixels; ++pixel, output += channels) {
    for (size_t c = 0; c < channels; c += kWidth) {
      auto largest = hn::Zero(bytes);
      for (size_t run = 0; run < patches.runs; ++run) {
        const uint8_t* from = patches.starts[(run * patches.pitch) + pixel];
        largest = hn::Max(largest, hn::LoadU(bytes, from + c));
      }
      // What spills into the next pixels is overwritten.
      const bool fits = c + kWidth <= (pixels - pixel) * channels;
      uint8_t rest[kWidth];
      hn::StoreU(largest, bytes, fits ? output + c : rest);
      if (!fits) std::memcpy(output + c, rest, channels - c);
    }
  }
}

inline void widen_patches(const BytePatches& given, size_t rows, Rows<int16_t> output) {
  const BytePatches patches = given;
  const hn::ScalableTag<int16_t> words;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  for (size_t r = 0; r < rows; ++r) {
    int16_t* to = output.row(r);
    for (size_t run = 0; run < patches.runs; ++run, to += patches.run_length) {
      const uint8_t* from = patches.starts[(run * patches.pitch) + r] + patches.offset;
      for (size_t i = 0; i < patches.run_length; i += hn::Lanes(words)) {
        hn::StoreU(hn::PromoteTo(words, hn::LoadU(bytes, from + i)), words, to + i);
      }
    }
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
