// The transforms of Winograd's convolution (Lavin and Gray, 2016), a channel to a lane.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_WINOGRAD_INL
#undef TENON_ONEDNN_WINOGRAD_INL
#else
#define TENON_ONEDNN_WINOGRAD_INL
#endif

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// F(2, 3), on the points 0, 1, -1 and infinity.
struct Winograd2 {
  static constexpr size_t kOutputs = 2;
  static constexpr size_t kPoints = 4;

  static HWY_INLINE void weights(const Vector (&g)[3], Vector (&u)[kPoints]) {
    const Vector ends = hn::Add(g[0], g[2]);
    u[0] = g[0];
    u[1] = hn::Mul(hn::Add(ends, g[1]), splat(0.5F));
    u[2] = hn::Mul(hn::Sub(ends, g[1]), splat(0.5F));
    u[3] = g[2];
  }
  static HWY_INLINE void input(const Vector (&d)[kPoints], Vector (&v)[kPoints]) {
    v[0] = hn::Sub(d[0], d[2]);
    v[1] = hn::Add(d[1], d[2]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }
  static HWY_INLINE void output(const Vector (&m)[kPoints], Vector (&y)[kOutputs]) {
    y[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    y[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
};

/// F(4, 3), on the points 0, +-a, +-b and infinity. These round less than the usual 1 and 2.
struct Winograd4 {
  static constexpr size_t kOutputs = 4;
  static constexpr size_t kPoints = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE void weights_at(float point, float other, const Vector (&g)[3], Vector* u) {
    const float square = point * point;
    const Vector scale = splat(1 / (2 * square * (square - (other * other))));
    const Vector even = hn::MulAdd(g[2], splat(square), g[0]);
    u[0] = hn::Mul(hn::MulAdd(g[1], splat(point), even), scale);
    u[1] = hn::Mul(hn::NegMulAdd(g[1], splat(point), even), scale);
  }
  static HWY_INLINE void weights(const Vector (&g)[3], Vector (&u)[kPoints]) {
    u[0] = hn::Mul(g[0], splat(1 / (kAA * kBB)));
    weights_at(kA, kB, g, u + 1);
    weights_at(kB, kA, g, u + 3);
    u[5] = g[2];
  }
  static HWY_INLINE void input(const Vector (&d)[kPoints], Vector (&v)[kPoints]) {
    const Vector even_a = hn::NegMulAdd(d[2], splat(kBB), d[4]);
    const Vector odd_a = hn::NegMulAdd(d[1], splat(kBB), d[3]);
    const Vector even_b = hn::NegMulAdd(d[2], splat(kAA), d[4]);
    const Vector odd_b = hn::NegMulAdd(d[1], splat(kAA), d[3]);
    v[0] = hn::NegMulAdd(hn::NegMulAdd(d[0], splat(kBB), d[2]), splat(kAA), even_a);
    v[1] = hn::MulAdd(odd_a, splat(kA), even_a);
    v[2] = hn::NegMulAdd(odd_a, splat(kA), even_a);
    v[3] = hn::MulAdd(odd_b, splat(kB), even_b);
    v[4] = hn::NegMulAdd(odd_b, splat(kB), even_b);
    v[5] = hn::NegMulAdd(odd_a, splat(kAA), hn::NegMulAdd(d[3], splat(kBB), d[5]));
  }
  static HWY_INLINE void output(const Vector (&m)[kPoints], Vector (&y)[kOutputs]) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    y[1] = hn::MulAdd(odd_a, splat(kA), hn::Mul(odd_b, splat(kB)));
    y[2] = hn::MulAdd(even_a, splat(kAA), hn::Mul(even_b, splat(kBB)));
    y[3] = hn::MulAdd(odd_a, splat(kAA * kA), hn::MulAdd(odd_b, splat(kBB * kB), m[5]));
  }
};

template <class F>
void winograd_weights(const float* taps, Rows<float> transformed) {
  for (size_t c = 0; c < kPanel; c += kLanes) {
    Vector half[3][F::kPoints];
    for (size_t x = 0; x < 3; ++x) {
      const float* top = taps + (x * kPanel) + c;
      F::weights({load(top), load(top + (3 * kPanel)), load(top + (6 * kPanel))}, half[x]);
    }
    for (size_t y = 0; y < F::kPoints; ++y) {
      Vector row[F::kPoints];
      F::weights({half[0][y], half[1][y], half[2][y]}, row);
#pragma GCC unroll 6
      for (size_t x = 0; x < F::kPoints; ++x) {
        store(row[x], transformed.row((y * F::kPoints) + x) + c);
      }
    }
  }
}

template <class F>
void winograd_input(const float* const* pixels, size_t channels, Rows<float> transformed) {
  constexpr size_t kPoints = F::kPoints;
  for (size_t c = 0; c < channels; c += kLanes) {
    Vector half[kPoints][kPoints];
    for (size_t x = 0; x < kPoints; ++x) {
      Vector column[kPoints];
#pragma GCC unroll 6
      for (size_t y = 0; y < kPoints; ++y) {
        column[y] = load_some(pixels[(y * kPoints) + x] + c, channels - c);
      }
      F::input(column, half[x]);
    }
    for (size_t y = 0; y < kPoints; ++y) {
      Vector given[kPoints];
      Vector row[kPoints];
#pragma GCC unroll 6
      for (size_t x = 0; x < kPoints; ++x) given[x] = half[x][y];
      F::input(given, row);
#pragma GCC unroll 6
      for (size_t x = 0; x < kPoints; ++x) store(row[x], transformed.row((y * kPoints) + x) + c);
    }
  }
}

template <class F>
bool winograd_output(Rows<const float> transformed, size_t channels, const float* bias,
                     const float* const* addends, float low, float high, float* const* pixels) {
  constexpr size_t kPoints = F::kPoints;
  constexpr size_t kOutputs = F::kOutputs;
  Vector checksum = zero();
  for (size_t c = 0; c < channels; c += kLanes) {
    Vector half[kPoints][kOutputs];
    for (size_t x = 0; x < kPoints; ++x) {
      Vector column[kPoints];
#pragma GCC unroll 6
      for (size_t y = 0; y < kPoints; ++y) column[y] = load(transformed.row((y * kPoints) + x) + c);
      F::output(column, half[x]);
    }
    const Vector offset = bias == nullptr ? zero() : load_some(bias + c, channels - c);
    for (size_t y = 0; y < kOutputs; ++y) {
      Vector given[kPoints];
      Vector row[kOutputs];
#pragma GCC unroll 6
      for (size_t x = 0; x < kPoints; ++x) given[x] = half[x][y];
      F::output(given, row);
      // Between them, the two ends of a row depend on all of its positions.
      checksum = hn::Add(checksum, hn::Add(row[0], row[kOutputs - 1]));
#pragma GCC unroll 4
      for (size_t x = 0; x < kOutputs; ++x) {
        Vector value = hn::Add(row[x], offset);
        if (addends != nullptr) {
          value = hn::Add(value, load_some(addends[(y * kOutputs) + x] + c, channels - c));
        }
        store_some(clamp(value, splat(low), splat(high)), pixels[(y * kOutputs) + x] + c,
                   channels - c);
      }
    }
  }
  return std::isfinite(total(checksum));
}

template <class F>
inline constexpr WinogradKernels kWinograd = {winograd_weights<F>, winograd_input<F>,
                                              winograd_output<F>};

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
