// Compiles the kernels for each target, and chooses among them.
#include "kernels/kernels.hpp"

#include <utility>

#if !defined(__x86_64__)
#define HWY_COMPILE_ONLY_STATIC
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include "kernels/depthwise-inl.hpp"
#include "kernels/product-inl.hpp"
#include "kernels/reduce-inl.hpp"
#include "kernels/window-inl.hpp"
#include "kernels/winograd-inl.hpp"

namespace tenon::onednn::HWY_NAMESPACE {

// Outside the target's pragmas: any CPU may call these.
Packing byte_packing() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return Packing::Bytes;
#endif
  return kMultipliesBytes ? Packing::SmallBytes : Packing::Words;
}

const Kernels& table() {
  static const Kernels kernels = {hwy::TargetName(HWY_TARGET),
                                  kLanes,
                                  kPanel,
                                  byte_packing(),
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
                                  finish_sums,
                                  limits_of,
                                  quantize,
                                  softmax,
                                  layer_norm,
                                  sum,
                                  largest_of,
                                  dot,
                                  sum_rows};
  return kernels;
}

}  // namespace tenon::onednn::HWY_NAMESPACE

#if HWY_ONCE
namespace tenon::onednn {

const Kernels& select_kernels([[maybe_unused]] std::string_view limit) {
  // Highway's own detection would link its library, which spends milliseconds on a timer as it
  // loads. Elsewhere than on x86, the baseline has the vectors that these kernels use.
#if HWY_ARCH_X86
  const bool sse4 = __builtin_cpu_supports("sse4.2") && limit != "baseline";
  const bool avx2 = sse4 && limit != "sse4" && __builtin_cpu_supports("avx2") &&
                    __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && limit != "avx2" && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const std::pair<bool, const Kernels& (*)()> best_first[] = {{avx512, HWY_CHOOSE_AVX3(table)},
                                                              {avx2, HWY_CHOOSE_AVX2(table)},
                                                              {sse4, HWY_CHOOSE_SSE4(table)}};
  for (const auto& [usable, kernels] : best_first) {
    if (usable && kernels != nullptr) return kernels();
  }
#endif
  return HWY_STATIC_DISPATCH(table)();
}

}  // namespace tenon::onednn
#endif
