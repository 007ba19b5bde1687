// Compiles the decoder's kernels for each target.
#include "decoder/kernels.hpp"

#include <utility>

#if !defined(__x86_64__)
#include <sys/auxv.h>
#define HWY_COMPILE_ONLY_STATIC
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decoder/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include "decoder/attention-inl.hpp"
#include "decoder/blocks-inl.hpp"

namespace tenon::onednn::HWY_NAMESPACE {

// Outside the target's pragmas: any CPU may call these.
BlockKernels kernels_on_bytes() {
  BlockKernels kernels = {ByteGroup::kDepth, sizeof(ByteGroup), nullptr, nullptr};
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  kernels.prepare = prepare_bytes;
  kernels.multiply = multiply_blocks<Dots::Pairs>;
#endif
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) kernels.multiply = multiply_blocks<Dots::Quads>;
#elif HWY_ARCH_ARM_A64
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    kernels.prepare = prepare_bytes;
    kernels.multiply = multiply_blocks<Dots::Quads>;
  }
#endif
  return kernels;
}

const DecoderKernels& decoder_table() {
  static const DecoderKernels kernels = {
      kBlockTileRows,
      {FloatGroup::kDepth, sizeof(FloatGroup), prepare_floats, multiply_blocks<Dots::Real>},
      kernels_on_bytes(),
      rotate_head,
      score_rows,
      exponentiate,
      weigh_rows};
  return kernels;
}

}  // namespace tenon::onednn::HWY_NAMESPACE

#if HWY_ONCE
namespace tenon::onednn {

const DecoderKernels& decoder_kernels([[maybe_unused]] const Kernels& kernels) {
#if HWY_ARCH_X86
  const std::pair<int64_t, const DecoderKernels& (*)()> tables[] = {
      {HWY_AVX3, HWY_CHOOSE_AVX3(decoder_table)},
      {HWY_AVX2, HWY_CHOOSE_AVX2(decoder_table)},
      {HWY_SSE4, HWY_CHOOSE_SSE4(decoder_table)}};
  for (const auto& [target, table] : tables) {
    if (table != nullptr && std::string_view(kernels.isa) == hwy::TargetName(target))
      return table();
  }
#endif
  return HWY_STATIC_DISPATCH(decoder_table)();
}

}  // namespace tenon::onednn
#endif
