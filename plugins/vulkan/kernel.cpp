#include "kernel.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint32_t kElementwise32[] = {
#include "elementwise_fp32.inc"
};
constexpr uint32_t kElementwise16[] = {
#include "elementwise_fp16.inc"
};
constexpr uint32_t kProduct32[] = {
#include "product_fp32.inc"
};
constexpr uint32_t kProduct16[] = {
#include "product_fp16.inc"
};
constexpr uint32_t kDepthwise32[] = {
#include "depthwise_fp32.inc"
};
constexpr uint32_t kDepthwise16[] = {
#include "depthwise_fp16.inc"
};
constexpr uint32_t kPool32[] = {
#include "pool_fp32.inc"
};
constexpr uint32_t kPool16[] = {
#include "pool_fp16.inc"
};
constexpr uint32_t kReduce32[] = {
#include "reduce_fp32.inc"
};
constexpr uint32_t kReduce16[] = {
#include "reduce_fp16.inc"
};
constexpr uint32_t kNormalise32[] = {
#include "normalise_fp32.inc"
};
constexpr uint32_t kNormalise16[] = {
#include "normalise_fp16.inc"
};

template <size_t Full, size_t Half>
plugin::Span<uint32_t> either(const uint32_t (&full)[Full], const uint32_t (&half)[Half],
                              bool fp16) {
  return {fp16 ? half : full, fp16 ? Half : Full};
}

}  // namespace

plugin::Span<uint32_t> spirv_of(Kernel kernel, bool fp16) {
  switch (kernel) {
    case Kernel::Elementwise:
      return either(kElementwise32, kElementwise16, fp16);
    case Kernel::Product:
      return either(kProduct32, kProduct16, fp16);
    case Kernel::Depthwise:
      return either(kDepthwise32, kDepthwise16, fp16);
    case Kernel::Pool:
      return either(kPool32, kPool16, fp16);
    case Kernel::Reduce:
      return either(kReduce32, kReduce16, fp16);
    case Kernel::Normalise:
      return either(kNormalise32, kNormalise16, fp16);
  }
  return {};
}

}  // namespace tenon::vulkan
