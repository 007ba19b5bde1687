#include "math/vector_math.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/FFT>
#include <unsupported/Eigen/SpecialFunctions>
#include <vector>

namespace tenon::portable {
namespace {

constexpr int64_t kBlockSize = 32;
using Block = Eigen::Array<float, kBlockSize, 1>;

/// Whole blocks only, so that an element's result does not depend on its place. Eigen clamps its
/// arguments and may lose a NaN: `mend` puts the limits right.
template <class Approximate, class Mend>
void by_blocks(const float* x, float* y, int64_t count, Approximate approximate, Mend mend) {
  const auto whole = [&](const float* from, float* to) {
    const Block in = Eigen::Map<const Block>(from);
    const Block out = approximate(in);
#pragma omp simd
    for (int64_t i = 0; i < kBlockSize; ++i) to[i] = mend(in[i], out[i]);
  };
  for (; count >= kBlockSize; count -= kBlockSize, x += kBlockSize, y += kBlockSize) whole(x, y);
  if (count == 0) return;
  Block rest = Block::Zero();
  std::copy_n(x, count, rest.data());
  whole(rest.data(), rest.data());
  std::copy_n(rest.data(), count, y);
}

/// For an odd function that is 1 in float32 from `limit` on.
float saturated(float x, float y, float limit) {
  const float outside = std::isnan(x) ? x : std::copysign(1.0F, x);
  return std::fabs(x) < limit ? y : outside;
}

template <class T>
void softmax_of(const T* x, T* y, int64_t count, bool logarithm) {
  T largest = -INFINITY;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) largest = x[i] > largest ? x[i] : largest;

  double total = 0;
  constexpr int64_t kPiece = 256;
  T powers[kPiece];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = std::min(kPiece, count - first);
    T* shifted = y + first;
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) shifted[i] = x[first + i] - largest;
    T* power = logarithm ? powers : shifted;
    exp_all(shifted, power, size);
    T sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < size; ++i) sum += power[i];
    total += sum;
  }
  const auto scale = static_cast<T>(logarithm ? 1 : 1 / total);
  const auto shift = static_cast<T>(logarithm ? std::log(total) : 0);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = y[i] * scale - shift;
}

}  // namespace

void exp_all(const float* x, float* y, int64_t count) {
  constexpr float kUnderflow = -87.3F;
  constexpr float kOverflow = 88.7228F;
  by_blocks(
      // Clamped, because making a denormal is very slow on some processors.
      x, y, count, [](const Block& in) -> Block { return in.max(float{kUnderflow}).exp(); },
      [](float in, float out) {
        const float outside = in < 0 ? 0 : in * INFINITY;
        const float above = in <= kOverflow ? out : outside;
        return in >= kUnderflow ? above : outside;
      });
}

void erf_all(const float* x, float* y, int64_t count) {
  by_blocks(
      x, y, count, [](const Block& in) -> Block { return in.erf(); },
      [](float in, float out) { return saturated(in, out, 3.92F); });
}

void tanh_all(const float* x, float* y, int64_t count) {
  by_blocks(
      x, y, count, [](const Block& in) -> Block { return in.tanh(); },
      [](float in, float out) { return saturated(in, out, 9.0F); });
}

void exp_all(const double* x, double* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::exp(x[i]);
}

void erf_all(const double* x, double* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::erf(x[i]);
}

void tanh_all(const double* x, double* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::tanh(x[i]);
}

void softmax_row(const float* x, float* y, int64_t count, bool logarithm) {
  softmax_of(x, y, count, logarithm);
}

void softmax_row(const double* x, double* y, int64_t count, bool logarithm) {
  softmax_of(x, y, count, logarithm);
}

void fourier_all(std::complex<double>* lines, int64_t count, int64_t length, bool inverse) {
  if (length <= 1) return;
  Eigen::FFT<double> transform;
  std::vector<std::complex<double>> copy(length);
  for (int64_t line = 0; line < count; ++line, lines += length) {
    std::copy_n(lines, length, copy.data());
    if (inverse) {
      transform.inv(lines, copy.data(), length);
    } else {
      transform.fwd(lines, copy.data(), length);
    }
  }
}

}  // namespace tenon::portable
