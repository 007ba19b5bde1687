// Fourier transforms, window functions and the mel filter bank.
#include <cmath>

#include "core/operators.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

using Complex = std::complex<double>;

/// Element `at` of a tensor whose last axis has 1 or 2 `parts`.
Complex complex_at(const double* x, int64_t parts, int64_t at) {
  return {x[at * parts], parts == 2 ? x[at * parts + 1] : 0};
}

/// Transforms lines of `length` numbers that `load` fills, and writes as much of each as the output
/// has room for along `axis`.
void transform_lines(Call& call, int64_t axis, int64_t length, bool inverse,
                     FunctionRef<void(int64_t line, Complex* numbers)> load) {
  if (length > INT32_MAX) reject("the transform is too long");
  const Value output = call.out();
  const Around around(axes_of(output.shape(), 0, output.rank() - 1), axis);
  const int64_t parts = output.dim(-1);
  auto* y = call.write<double>();
  auto* lines = call.temporary<Complex>({around.lines(), length});
  call.parallel(around.lines(), 32 * length, [&](int64_t begin, int64_t end, int) {
    std::fill(lines + begin * length, lines + end * length, Complex());
    for (int64_t line = begin; line < end; ++line) load(line, lines + line * length);
    fourier_all(lines + begin * length, end - begin, length, inverse);
    for (int64_t line = begin; line < end; ++line) {
      for (int64_t i = 0; i < around.length; ++i) {
        const Complex number = i < length ? lines[line * length + i] : Complex();
        double* element = y + (around.start(line) + i * around.inner) * parts;
        element[0] = number.real();
        if (parts == 2) element[1] = number.imag();
      }
    }
  });
}

void dft(Call& call) {
  const Value input = call.in(0);
  const int64_t axis = checked_index(call.scalar<int64_t>(2, -2), input.rank());
  const Around around(axes_of(input.shape(), 0, input.rank() - 1), axis);
  const bool inverse = call.flag("inverse");
  const bool mirrors = inverse && call.flag("onesided");
  const int64_t length = mirrors ? call.out().dim(axis) : call.scalar(1, around.length);
  const int64_t known = std::min(around.length, mirrors ? length / 2 + 1 : length);
  const auto* x = call.read<double>(0);
  transform_lines(call, axis, length, inverse, [&](int64_t line, Complex* numbers) {
    for (int64_t i = 0; i < known; ++i) {
      numbers[i] = complex_at(x, input.dim(-1), around.start(line) + i * around.inner);
      if (mirrors && i > 0 && 2 * i < length) numbers[length - i] = std::conj(numbers[i]);
    }
  });
}

void stft(Call& call) {
  const Value signal = call.in(0);
  const int64_t parts = signal.rank() == 3 ? signal.dim(2) : 1;
  const int64_t frames = call.out().dim(1);
  const auto step = call.scalar<int64_t>(1);
  const int64_t length = call.in(2) ? size_of(call.in(2)) : call.scalar(3, signal.dim(1));
  const auto* x = call.read<double>(0);
  const auto* window = call.read<double>(2);
  transform_lines(call, 2, length, false, [&](int64_t line, Complex* numbers) {
    const int64_t start = line % frames * step;
    for (int64_t i = 0; i < std::min(length, signal.dim(1) - start); ++i) {
      numbers[i] = complex_at(x, parts, line / frames * signal.dim(1) + start + i) *
                   (window == nullptr ? 1 : window[i]);
    }
  });
}

void cosine_window(Call& call, double constant, double first, double second) {
  const int64_t size = size_of(call.out());
  const auto period = static_cast<double>(call.flag("periodic") ? size : size - 1);
  auto* y = call.write<double>();
  for (int64_t i = 0; i < size; ++i) {
    const double angle = 2 * M_PI * static_cast<double>(i) / period;
    y[i] = constant - first * std::cos(angle) + second * std::cos(2 * angle);
  }
}

double mel_of(double hertz) { return 2595 * std::log10(1 + hertz / 700); }
double hertz_of(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

void mel_weight_matrix(Call& call) {
  const int64_t bins = call.out().dim(0);
  const int64_t bands = call.out().dim(1);
  const auto dft_length = call.scalar<double>(1);
  const auto sample_rate = call.scalar<double>(2);
  const double low = mel_of(call.scalar<double>(3));
  const double step = (mel_of(call.scalar<double>(4)) - low) / static_cast<double>(bands + 2);
  const auto bin_of = [&](int64_t edge) {
    const double hertz = hertz_of(low + step * static_cast<double>(edge));
    const double bin = std::floor((dft_length + 1) * hertz / sample_rate);
    if (!(bin >= 0 && bin < static_cast<double>(bins))) {
      reject("its edge frequencies do not lie between 0 and half the sample rate");
    }
    return static_cast<int64_t>(bin);
  };
  auto* y = call.write<double>();
  std::fill_n(y, bins * bands, 0);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = bin_of(band + 1);
    y[peak * bands + band] = 1;
    for (const int64_t foot : {bin_of(band), bin_of(band + 2)}) {
      for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
        y[bin * bands + band] = static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
      }
    }
  }
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", [](Call& call) { cosine_window(call, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", [](Call& call) { cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](Call& call) { cosine_window(call, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace tenon::portable
