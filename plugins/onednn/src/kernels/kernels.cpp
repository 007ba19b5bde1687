// Compiles the kernels for each target, and chooses among them.
#include "kernels/kernels.hpp"

#if !defined(__x86_64__)
#include <sys/auxv.h>
#define HWY_COMPILE_ONLY_STATIC
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include "kernels/byte_depthwise-inl.hpp"
#include "kernels/byte_product-inl.hpp"
#include "kernels/depthwise-inl.hpp"
#include "kernels/product-inl.hpp"
#include "kernels/reduce-inl.hpp"
#include "kernels/window-inl.hpp"
#include "kernels/winograd-inl.hpp"

namespace tenon::onednn::HWY_NAMESPACE {

// Outside the target's pragmas: any CPU may call it.
const Kernels& table() {
  static constexpr ByteKernels kBytes = {multiply_bytes, kByteDepthwise, pool_bytes, widen_patches,
                                         look_up,        quantize,       dequantize};
  static const Kernels kernels = {hwy::TargetName(HWY_TARGET),
                                  kLanes,
                                  kPanel,
                                  kTileWidth,
                                  kMultipliesBytes ? Packing::SmallBytes : Packing::Words,
                                  &kBytes,
                                  multiply,
                                  multiply_unpacked,
                                  multiply_groups,
                                  depthwise,
                                  pool,
                                  blend,
                                  copy_panel,
                                  kWinograd<Winograd2>,
                                  kWinograd<Winograd4>,
                                  activate,
                                  combine,
                                  select,
                                  widen,
                                  narrow,
                                  limits_of,
                                  softmax,
                                  layer_norm,
                                  column_moments,
                                  sum,
                                  largest_of,
                                  dot,
                                  sum_rows};
  return kernels;
}

}  // namespace tenon::onednn::HWY_NAMESPACE

#if HWY_ONCE
namespace tenon::onednn {

Kernels select_kernels([[maybe_unused]] std::string_view limit) {
  // Highway's own detection would link its library, which spends milliseconds on a timer as it
  // loads. Elsewhere than on x86, the baseline has the vectors that these kernels use.
#if HWY_ARCH_X86
  const bool sse4 = __builtin_cpu_supports("sse4.2") && limit != "baseline";
  const bool avx2 = sse4 && limit != "sse4" && __builtin_cpu_supports("avx2") &&
                    __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && limit != "avx2" && limit != "avx2_vnni" &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  const struct {
    bool usable;
    const Kernels& (*table)();
    bool has_vnni;
  } best_first[] = {
      {avx512, HWY_CHOOSE_AVX3(table), limit != "avx512" && __builtin_cpu_supports("avx512vnni")},
      {avx2, HWY_CHOOSE_AVX2(table), limit != "avx2" && __builtin_cpu_supports("avxvnni")},
      {sse4, HWY_CHOOSE_SSE4(table), false}};
  for (const auto& target : best_first) {
    if (!target.usable || target.table == nullptr) continue;
    Kernels kernels = target.table();
    if (target.has_vnni) kernels.byte_packing = Packing::Bytes;
    // A Xeon's core reads about 10 GB/s. Under a limit, machines must choose the same layouts.
    if (avx512 && limit == "auto" && __builtin_cpu_is("intel")) kernels.rows_of_a_fetch = 32;
    return kernels;
  }
#elif HWY_ARCH_ARM_A64
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && limit != "baseline") {
    Kernels kernels = HWY_STATIC_DISPATCH(table)();
    kernels.byte_packing = Packing::Bytes;
    return kernels;
  }
#endif
  return HWY_STATIC_DISPATCH(table)();
}

}  // namespace tenon::onednn
#endif
