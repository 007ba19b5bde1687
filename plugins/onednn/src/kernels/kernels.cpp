// Compiles the kernels for each target, and chooses among them.
#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include "kernels/depthwise-inl.hpp"
#include "kernels/product-inl.hpp"
#include "kernels/reduce-inl.hpp"
#include "kernels/winograd-inl.hpp"

namespace tenon::onednn::HWY_NAMESPACE {

// Outside the target's pragmas: any CPU may call this.
const Kernels& table() {
  static const Kernels kernels = {hwy::TargetName(HWY_TARGET),
                                  kLanes,
                                  kPanel,
                                  multiply,
                                  depthwise,
                                  copy_panel,
                                  kWinograd<Winograd2>,
                                  kWinograd<Winograd4>,
                                  activate,
                                  combine,
                                  softmax,
                                  layer_norm,
                                  sum,
                                  dot,
                                  sum_rows};
  return kernels;
}

}  // namespace tenon::onednn::HWY_NAMESPACE

#if HWY_ONCE
namespace tenon::onednn {

const Kernels& select_kernels(std::string_view limit) {
  struct Candidate {
    int64_t target;
    bool allowed;
    const Kernels& (*table)();
  };
  const Candidate best_first[] = {
      {HWY_AVX3, limit == "auto", HWY_CHOOSE_AVX3(table)},
      {HWY_AVX2, limit == "auto" || limit == "avx2", HWY_CHOOSE_AVX2(table)},
      {HWY_SSE4, limit != "baseline", HWY_CHOOSE_SSE4(table)},
      {HWY_NEON, limit != "baseline", HWY_CHOOSE_NEON(table)},
  };
  const int64_t supported = hwy::SupportedTargets();
  for (const Candidate& candidate : best_first) {
    if (candidate.allowed && candidate.table != nullptr && (supported & candidate.target) != 0) {
      return candidate.table();
    }
  }
  return HWY_STATIC_DISPATCH(table)();
}

}  // namespace tenon::onednn
#endif
