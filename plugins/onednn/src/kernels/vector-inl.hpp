// Vector types, and the functions that the other kernels share.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_VECTOR_INL
#undef TENON_ONEDNN_VECTOR_INL
#else
#define TENON_ONEDNN_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr size_t kLanes = hn::MaxLanes(Floats());
inline constexpr size_t kPanel = 2 * kLanes;
/// AVX-512 has the registers for two panels at once, and with one it runs short of loads.
inline constexpr size_t kTileWidth = HWY_TARGET == HWY_AVX3 ? 2 * kPanel : kPanel;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zero() { return hn::Zero(Floats()); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE float total(Vector value) { return hn::GetLane(hn::SumOfLanes(Floats(), value)); }

/// To the second-level cache. A number, since it may lie past what is being read.
HWY_INLINE void fetch_ahead(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-no-int-to-ptr)
}

/// Calls `visit(row, vector)` for each register of a tile, with no loop left.
template <size_t kRows, size_t kVectors, class Visit>
HWY_INLINE void for_each_register(const Visit& visit) {
#pragma GCC unroll 8
  for (size_t r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) visit(r, v);
  }
}

/// For the end of a row: the lanes past `count` hold `rest`.
HWY_INLINE Vector load_part(const float* from, size_t count, float rest = 0) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  for (size_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : rest;
  return load(lanes);
#else
  const auto wanted = hn::FirstN(Floats(), count);
  return hn::IfThenElse(wanted, hn::MaskedLoad(wanted, Floats(), from), splat(rest));
#endif
}

HWY_INLINE void store_part(Vector value, float* to, size_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  store(value, lanes);
  for (size_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

/// A whole vector, or the `count` elements that are left.
HWY_INLINE Vector load_some(const float* from, size_t count, float rest = 0) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_part(from, count, rest);
}

HWY_INLINE void store_some(Vector value, float* to, size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
  store_part(value, to, count);
}

/// NaN if either is.
HWY_INLINE Vector larger(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), hn::IfThenElse(hn::Gt(a, b), a, b), a);
}

HWY_INLINE Vector leak(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, slope), x);
}

/// Keeps a NaN.
HWY_INLINE Vector clamp(Vector value, Vector low, Vector high) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  // These instructions give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, value));
#else
  const Vector raised = hn::IfThenElse(hn::Lt(value, low), low, value);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
#endif
}

/// For x <= 0, within 3e-7 of the value, and 0 where that would be subnormal. It holds up to 88.
HWY_INLINE Vector exp_of_negative(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer, which lands, with its exponent bias, in the low bits.
  const Vector rounder = splat(12582912.0F + 127.0F);
  const Vector biased = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector power = hn::Sub(biased, rounder);
  Vector rest = hn::MulAdd(power, splat(-0.693359375F), x);
  rest = hn::MulAdd(power, splat(2.12194440e-4F), rest);
  Vector series = hn::MulAdd(rest, splat(1.0F / 720), splat(1.0F / 120));
  series = hn::MulAdd(series, rest, splat(1.0F / 24));
  series = hn::MulAdd(series, rest, splat(1.0F / 6));
  series = hn::MulAdd(series, rest, splat(0.5F));
  series = hn::MulAdd(series, rest, splat(1));
  series = hn::MulAdd(series, rest, splat(1));
  const hn::RebindToUnsigned<Floats> bits;
  const Vector scale = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-86.5F)), hn::Mul(series, scale));
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
