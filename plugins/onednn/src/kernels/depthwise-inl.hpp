// Depthwise convolution.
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

/// Neighbouring pixels of one output row, under any window.
template <size_t kInputPitch, size_t kCount>
struct AnyWindow {
  static constexpr size_t kPitch = kInputPitch;
  static constexpr size_t kPixels = kCount;

  static HWY_INLINE void filter(const Depthwise& job, const float* input, Rows<float> output) {
    Vector sums[kPixels][2];
    for_each_register<kPixels, 2>([&](size_t p, size_t v)
                                      HWY_ATTR { sums[p][v] = load(job.bias + (v * kLanes)); });
    const float* weights = job.weights;
    for (size_t y = 0; y < job.kernel_height; ++y) {
      const float* tap = input + (y * job.dilation_y * job.input_width * kPitch);
      for (size_t x = 0; x < job.kernel_width; ++x) {
        for_each_register<kPixels, 2>([&](size_t p, size_t v) HWY_ATTR {
          sums[p][v] = hn::MulAdd(load(tap + (p * job.stride_x * kPitch) + (v * kLanes)),
                                  load(weights + (v * kLanes)), sums[p][v]);
        });
        weights += kPanel;
        tap += job.dilation_x * kPitch;
      }
    }
    for_each_register<kPixels, 2>([&](size_t p, size_t v) HWY_ATTR {
      store(clamp_by(job.activation, sums[p][v]), output.row(p) + (v * kLanes));
    });
  }
};

/// Under a window of a known width, which lets neighbours share what they load.
template <size_t kInputPitch, size_t kWidth, size_t kStride>
struct NarrowWindow {
  static constexpr size_t kPitch = kInputPitch;
  static constexpr size_t kPixels = 7;

  static HWY_INLINE void filter(const Depthwise& job, const float* input, Rows<float> output) {
    for (size_t lane = 0; lane < kPanel; lane += kLanes) {
      Vector sums[kPixels];
      for_each_register<kPixels, 1>([&](size_t p, size_t /*v*/)
                                        HWY_ATTR { sums[p] = load(job.bias + lane); });
      for (size_t y = 0; y < job.kernel_height; ++y) {
        const float* row = input + (y * job.dilation_y * job.input_width * kPitch) + lane;
        Vector weights[kWidth];
        for_each_register<kWidth, 1>([&](size_t x, size_t /*v*/) HWY_ATTR {
          weights[x] = load(job.weights + (((y * kWidth) + x) * kPanel) + lane);
        });
#pragma GCC unroll 20
        for (size_t i = 0; i < ((kPixels - 1) * kStride) + kWidth; ++i) {
          const Vector pixel = load(row + (i * kPitch));
          for_each_register<kPixels, 1>([&](size_t p, size_t /*v*/) HWY_ATTR {
            const size_t x = i - (p * kStride);
            if (x < kWidth) sums[p] = hn::MulAdd(pixel, weights[x], sums[p]);
          });
        }
      }
      for_each_register<kPixels, 1>([&](size_t p, size_t /*v*/) HWY_ATTR {
        store(clamp_by(job.activation, sums[p]), output.row(p) + lane);
      });
    }
  }
};

template <class Window>
void depthwise_rows(const Depthwise& given) {
  // A copy, which the compiler knows that no store changes.
  const Depthwise job = given;
  for (size_t y = 0; y < job.height; ++y) {
    const float* input = job.input.data + (y * job.stride_y * job.input_width * Window::kPitch);
    const Rows<float> output = {job.output.row(y * job.width), job.output.stride};
    for (size_t next = 0; next < job.width; next += Window::kPixels) {
      // The last group overlaps the one before it.
      const size_t x = std::min(next, job.width - Window::kPixels);
      Window::filter(job, input + (x * job.stride_x * Window::kPitch),
                     {output.row(x), output.stride});
    }
    activate_unless_clamp(job.activation, output, job.width, kPanel);
  }
}

template <size_t kPitch>
void depthwise_at_pitch(const Depthwise& job) {
  const auto is = [&](size_t width, size_t stride) {
    return job.kernel_width == width && job.stride_x == stride && job.dilation_x == 1 &&
           job.width >= NarrowWindow<kPitch, 3, 1>::kPixels;
  };
  if (is(3, 1)) return depthwise_rows<NarrowWindow<kPitch, 3, 1>>(job);
  if (is(3, 2)) return depthwise_rows<NarrowWindow<kPitch, 3, 2>>(job);
  if constexpr (kLanes > 1) {
    if (is(5, 1)) return depthwise_rows<NarrowWindow<kPitch, 5, 1>>(job);
    if (is(5, 2)) return depthwise_rows<NarrowWindow<kPitch, 5, 2>>(job);
    if (is(7, 1)) return depthwise_rows<NarrowWindow<kPitch, 7, 1>>(job);
  }
  if (job.width < 4) return depthwise_rows<AnyWindow<kPitch, 1>>(job);
  depthwise_rows<AnyWindow<kPitch, 4>>(job);
}

inline void depthwise(const Depthwise& job) {
  if (job.input.stride == kPanel) return depthwise_at_pitch<kPanel>(job);
  depthwise_at_pitch<kTileWidth>(job);
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
