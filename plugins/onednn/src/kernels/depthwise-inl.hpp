// Depthwise convolution over one panel of channels.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_DEPTHWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_DEPTHWISE_INL
#undef TENON_ONEDNN_DEPTHWISE_INL
#else
#define TENON_ONEDNN_DEPTHWISE_INL
#endif

#include "kernels/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// Neighbouring pixels of one output row. A kSide of 0 takes the kernel's size from the job.
template <size_t kPixels, size_t kSide>
HWY_INLINE void depthwise_pixels(const Depthwise& job, const float* input, Rows<float> output) {
  Vector sums[kPixels][2];
#pragma GCC unroll 4
  for (size_t p = 0; p < kPixels; ++p) {
    sums[p][0] = load(job.bias);
    sums[p][1] = load(job.bias + kLanes);
  }
  const float* weights = job.weights;
  const size_t pixel_step = job.stride_x * kPanel;
  for (size_t y = 0; y < (kSide == 0 ? job.kernel_height : kSide); ++y) {
    const float* tap = input + (y * job.dilation_y * job.input_width * kPanel);
#pragma GCC unroll 3
    for (size_t x = 0; x < (kSide == 0 ? job.kernel_width : kSide); ++x) {
      const Vector low = load(weights);
      const Vector high = load(weights + kLanes);
#pragma GCC unroll 4
      for (size_t p = 0; p < kPixels; ++p) {
        sums[p][0] = hn::MulAdd(load(tap + (p * pixel_step)), low, sums[p][0]);
        sums[p][1] = hn::MulAdd(load(tap + (p * pixel_step) + kLanes), high, sums[p][1]);
      }
      weights += kPanel;
      tap += (kSide == 0 ? job.dilation_x : 1) * kPanel;
    }
  }
  const bool clamps = job.activation.function == Function::Clamp;
  const Vector low = splat(clamps ? job.activation.alpha : -kInfinity);
  const Vector high = splat(clamps ? job.activation.beta : kInfinity);
#pragma GCC unroll 4
  for (size_t p = 0; p < kPixels; ++p) {
    store(clamp(sums[p][0], low, high), output.row(p));
    store(clamp(sums[p][1], low, high), output.row(p) + kLanes);
  }
}

template <size_t kPixels, size_t kSide>
void depthwise_rows(const Depthwise& given) {
  // A copy, which the compiler knows that no store changes.
  const Depthwise job = given;
  for (size_t y = 0; y < job.height; ++y) {
    const float* input = job.input + (y * job.stride_y * job.input_width * kPanel);
    const Rows<float> output = job.output.from(y * job.width);
    for (size_t next = 0; next < job.width; next += kPixels) {
      // The last group overlaps the one before it.
      const size_t x = std::min(next, job.width - kPixels);
      depthwise_pixels<kPixels, kSide>(job, input + (x * job.stride_x * kPanel), output.from(x));
    }
    activate_unless_clamp(job.activation, output, job.width, kPanel);
  }
}

inline void depthwise(const Depthwise& job) {
  if (job.width < 4) return depthwise_rows<1, 0>(job);
  if (job.kernel_height == 3 && job.kernel_width == 3 && job.dilation_x == 1) {
    return depthwise_rows<4, 3>(job);
  }
  depthwise_rows<4, 0>(job);
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
