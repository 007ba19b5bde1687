// Depthwise convolution of bytes. Interleaving the taps makes each channel's sum a dot product.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_BYTE_DEPTHWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_BYTE_DEPTHWISE_INL
#undef TENON_ONEDNN_BYTE_DEPTHWISE_INL
#else
#define TENON_ONEDNN_BYTE_DEPTHWISE_INL
#endif

#include "kernels/byte_elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64

using ByteLanes = hn::ScalableTag<uint8_t>;
using ByteVector = hn::Vec<ByteLanes>;
inline constexpr size_t kBlockChannels = 4 * kLanes;

/// Adds the products of one group of taps. `tap(i)` loads a tap's channels.
template <Packing kPacking, class Tap>
HWY_INLINE void add_taps(const Tap& tap, const float* weights, Vector (&sums)[4]) {
  const ByteLanes bytes;
  const hn::ScalableTag<uint16_t> pairs;
  const ByteVector first = tap(0);
  const ByteVector second = tap(1);
  const ByteVector halves[2] = {hn::InterleaveLower(bytes, first, second),
                                hn::InterleaveUpper(bytes, first, second)};
  Vector words[4];
  if constexpr (kPacking == Packing::Bytes) {
    const ByteVector third = tap(2);
    const ByteVector fourth = tap(3);
    const ByteVector others[2] = {hn::InterleaveLower(bytes, third, fourth),
                                  hn::InterleaveUpper(bytes, third, fourth)};
    for_each_register<2, 1>([&](size_t h, size_t /*v*/) HWY_ATTR {
      const auto a = hn::BitCast(pairs, halves[h]);
      const auto b = hn::BitCast(pairs, others[h]);
      words[2 * h] = hn::BitCast(Floats(), hn::InterleaveLower(pairs, a, b));
      words[(2 * h) + 1] = hn::BitCast(Floats(), hn::InterleaveUpper(pairs, a, b));
    });
  } else {
    for_each_register<2, 1>([&](size_t h, size_t /*v*/) HWY_ATTR {
      const ByteVector zeros = hn::Zero(bytes);
      words[2 * h] = hn::BitCast(Floats(), hn::InterleaveLower(bytes, halves[h], zeros));
      words[(2 * h) + 1] = hn::BitCast(Floats(), hn::InterleaveUpper(bytes, halves[h], zeros));
    });
  }
  for_each_register<1, 4>([&](size_t /*r*/, size_t v) HWY_ATTR {
    sums[v] = multiply_add<kPacking>(words[v], load(weights + (v * kLanes)), sums[v]);
  });
}

/// Packing undoes the interleaving, and so puts the channels back in order.
HWY_INLINE void store_block(const IntegerVector (&bytes)[4], uint8_t* to, size_t count) {
#if HWY_TARGET == HWY_AVX3
  const ByteVector all = {_mm512_packus_epi16(_mm512_packs_epi32(bytes[0].raw, bytes[1].raw),
                                              _mm512_packs_epi32(bytes[2].raw, bytes[3].raw))};
  if (count < kBlockChannels) {
    return hn::BlendedStore(all, hn::FirstN(ByteLanes(), count), ByteLanes(), to);
  }
#else
#if HWY_ARCH_ARM_A64
  const auto halves = [&](size_t v) {
    return vqmovn_high_s32(vqmovn_s32(bytes[v].raw), bytes[v + 1].raw);
  };
  const ByteVector all(vqmovun_high_s16(vqmovun_s16(halves(0)), halves(2)));
#else
  const ByteVector all = {_mm256_packus_epi16(_mm256_packs_epi32(bytes[0].raw, bytes[1].raw),
                                              _mm256_packs_epi32(bytes[2].raw, bytes[3].raw))};
#endif
  if (count < kBlockChannels) {
    uint8_t rest[kBlockChannels];
    hn::StoreU(all, ByteLanes(), rest);
    std::memcpy(to, rest, count);
    return;
  }
#endif
  hn::StoreU(all, ByteLanes(), to);
}

/// `kTaps` is 0 for any number of them.
template <Packing kPacking, size_t kTaps>
void filter_bytes(const ByteDepthwise& given) {
  constexpr size_t kGroup = kPacking == Packing::Bytes ? 4 : 2;
  const ByteDepthwise job = given;
  const size_t taps = kTaps == 0 ? job.patches.runs : kTaps;
  const size_t groups = (taps + kGroup - 1) / kGroup;
  const size_t channels = job.patches.run_length;
  const Rounder rounder(job.rounding);
  const auto* block = reinterpret_cast<const float*>(job.blocks);
  for (size_t c = 0; c < channels; c += kBlockChannels) {
    Vector first[4];
    Vector scales[4];
    Vector bias[4];
    for_each_register<1, 4>([&](size_t /*r*/, size_t v) HWY_ATTR {
      const auto part = [&](size_t index) HWY_ATTR {
        return load(block + ((groups + index) * kBlockChannels) + (v * kLanes));
      };
      const IntegerVector zeros =
          hn::Mul(hn::BitCast(Integers(), part(ByteDepthwise::Sums)),
                  hn::Set(Integers(), job.input_zero - dot_shift(kPacking)));
      const Vector unit = splat(job.rounding.scale);
      scales[v] = hn::Div(hn::Mul(part(ByteDepthwise::Scales), splat(job.input_scale)), unit);
      bias[v] = hn::Div(part(ByteDepthwise::Bias), unit);
      const IntegerVector whole = hn::BitCast(Integers(), part(ByteDepthwise::WholeBias));
      first[v] = hn::BitCast(Floats(), hn::Sub(split_bias(whole, scales[v], bias[v]), zeros));
    });
    for (size_t pixel = 0; pixel < job.pixels; ++pixel) {
      Vector sums[4] = {first[0], first[1], first[2], first[3]};
#pragma GCC unroll 5
      for (size_t group = 0; group < groups; ++group) {
        const auto tap = [&](size_t i) HWY_ATTR {
          const size_t index = std::min((group * kGroup) + i, taps - 1);
          return hn::LoadU(ByteLanes(),
                           job.patches.starts[(index * job.patches.pitch) + pixel] + c);
        };
        add_taps<kPacking>(tap, block + (group * kBlockChannels), sums);
      }
      IntegerVector bytes[4];
      for_each_register<1, 4>([&](size_t /*r*/, size_t v) HWY_ATTR {
        const Vector sum = hn::ConvertTo(Floats(), hn::BitCast(Integers(), sums[v]));
        bytes[v] = rounder.byte(hn::MulAdd(sum, scales[v], bias[v]));
      });
      store_block(bytes, job.output + (pixel * channels) + c, channels - c);
    }
    block += (groups + ByteDepthwise::PartCount) * kBlockChannels;
  }
}

inline void depthwise_bytes(const ByteDepthwise& job) {
  const bool nine = job.patches.runs == 9;
  if (job.packing == Packing::Bytes) {
    return nine ? filter_bytes<Packing::Bytes, 9>(job) : filter_bytes<Packing::Bytes, 0>(job);
  }
  nine ? filter_bytes<Packing::Words, 9>(job) : filter_bytes<Packing::Words, 0>(job);
}

inline constexpr auto kByteDepthwise = depthwise_bytes;
#else
inline constexpr auto kByteDepthwise = nullptr;
#endif

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
