// Softmax and the normalisation layers.
#include "kernels/normalization.hpp"

#include <cmath>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

template <class T>
void softmax(Call& call) {
  softmax_along(call, Around(call.in(0).shape(), call.integer("axis")),
                call.node().op() == "LogSoftmax", call.read<T>(0), call.write<T>());
}

template <class T>
double sum_around(const T* x, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += x[i];
  return sum;
}

template <class T>
double squares_around(const T* x, int64_t count, double centre) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += (x[i] - centre) * (x[i] - centre);
  return sum;
}

/// A scale or bias for each row: most often the same one, but it may vary along any axis.
template <class T>
struct RowOperand {
  RowOperand(Call& call, size_t input, int64_t axis) {
    if (!call.in(input)) return;
    const Shape shape = call.in(0).shape();
    const Shape own = call.in(input).shape();
    const size_t row_axes = shape.size() - axis;
    const bool varies = own.size() > row_axes && product(own, 0, own.size() - row_axes) != 1;
    data = read_broadcast<T>(call, input, varies ? shape : axes_of(shape, axis));
    stride = varies ? product(shape, axis) : 0;
  }

  const T* data = nullptr;
  int64_t stride = 0;
};

/// RMSNormalization is the same without the mean and the bias.
template <class T>
void layer_normalization(Call& call) {
  const int64_t axis = call.integer("axis");
  const int64_t length = product(call.in(0).shape(), axis);
  const bool centred = call.node().op() == "LayerNormalization";
  const double epsilon = call.real("epsilon");
  const RowOperand<T> scale(call, 1, axis);
  const RowOperand<T> bias(call, 2, axis);
  const T* input = call.read<T>(0);
  T* output = call.write<T>();
  T* means = call.write<T>(1);
  T* inverses = call.write<T>(2);
  const int64_t rows = product(call.in(0).shape(), 0, axis);
  call.parallel(rows, 4 * length, [&](int64_t begin, int64_t end, int) {
    const int64_t count = length;
    for (int64_t row = begin; row < end; ++row) {
      const T* x = input + row * count;
      const T* factor = scale.data + row * scale.stride;
      T* y = output + row * count;
      const auto mean = static_cast<T>(centred ? sum_around(x, count) / count : 0);
      const auto inverse =
          static_cast<T>(1 / std::sqrt(squares_around(x, count, mean) / count + epsilon));
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * inverse * factor[i];
      if (bias.data != nullptr) {
        const T* shift = bias.data + row * bias.stride;
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) y[i] += shift[i];
      }
      if (means != nullptr) means[row] = mean;
      if (inverses != nullptr) inverses[row] = inverse;
    }
  });
}

/// Finds this batch's own statistics, and writes the running ones.
template <class T>
void learn_statistics(Call& call, const Around& around, const T* x, T* mean, T* variance) {
  for (int64_t channel = 0; channel < around.length; ++channel) {
    const auto average = [&](auto of_plane) {
      double sum = 0;
      for (int64_t n = 0; n < around.outer; ++n) {
        sum += of_plane(x + (n * around.length + channel) * around.inner);
      }
      return static_cast<T>(sum / around.lines());
    };
    mean[channel] = average([&](const T* plane) { return sum_around(plane, around.inner); });
    variance[channel] =
        average([&](const T* plane) { return squares_around(plane, around.inner, mean[channel]); });
  }
  const T momentum = call.real("momentum");
  for (const int output : {1, 2}) {
    const T* before = call.read<T>(output + 2);
    const T* current = output == 1 ? mean : variance;
    T* running = call.write<T>(output);
    for (int64_t i = 0; running != nullptr && i < around.length; ++i) {
      running[i] = before[i] * momentum + current[i] * (1 - momentum);
    }
  }
}

template <class T>
void batch_normalization(Call& call) {
  Dims shape = call.in(0).shape();
  if (shape.size() == 1) shape.push_back(1);
  const Around around(shape, 1);
  const T* x = call.read<T>(0);
  const T* scale = call.read<T>(1);
  const T* bias = call.read<T>(2);
  const T* mean = call.read<T>(3);
  const T* variance = call.read<T>(4);
  if (call.flag("training_mode")) {
    T* learnt = call.temporary<T>({2, around.length});
    learn_statistics(call, around, x, learnt, learnt + around.length);
    mean = learnt;
    variance = learnt + around.length;
  }
  const T epsilon = call.real("epsilon");
  T* y = call.write<T>();
  call.parallel(around.outer * around.length, around.inner, [&](int64_t begin, int64_t end, int) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % around.length;
      const T factor = scale[channel] / std::sqrt(variance[channel] + epsilon);
      const T centre = mean[channel];
      const T shift = bias[channel];
      const int64_t count = around.inner;
      const T* from = x + plane * count;
      T* to = y + plane * count;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = (from[i] - centre) * factor + shift;
    }
  });
}

template <class T>
void local_response(Call& call) {
  const Around around(call.in(0).shape(), 1);
  const int64_t size = call.integer("size");
  const T alpha = call.real("alpha") / static_cast<T>(size);
  const T beta = call.real("beta");
  const T bias = call.real("bias");
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  const int64_t cost = 16 * around.inner;
  call.parallel(around.outer * around.length, cost, [&](int64_t begin, int64_t end, int) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % around.length;
      const int64_t below = std::min(channel, (size - 1) / 2);
      const int64_t above = std::min(around.length - 1 - channel, size / 2);
      for (int64_t at = plane * around.inner; at < (plane + 1) * around.inner; ++at) {
        T sum = 0;
        for (int64_t k = -below; k <= above; ++k) {
          sum += x[at + k * around.inner] * x[at + k * around.inner];
        }
        y[at] = x[at] / std::pow(bias + alpha * sum, beta);
      }
    }
  });
}

}  // namespace

template <class T>
void softmax_along(Call& call, const Around& around, bool logarithm, const T* x, T* y) {
  const int64_t length = around.length;
  T* buffers = around.inner == 1 ? nullptr : call.temporary<T>({call.workers(), length});
  call.parallel(around.lines(), 8 * length, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t start = around.start(line);
      if (buffers == nullptr) {
        softmax_row(x + start, y + start, length, logarithm);
        continue;
      }
      T* row = buffers + worker * length;
      for (int64_t i = 0; i < length; ++i) row[i] = x[start + i * around.inner];
      softmax_row(row, row, length, logarithm);
      for (int64_t i = 0; i < length; ++i) y[start + i * around.inner] = row[i];
    }
  });
}

template void softmax_along(Call&, const Around&, bool, const float*, float*);
template void softmax_along(Call&, const Around&, bool, const double*, double*);

Operators normalization_operators() {
  constexpr Kernel kSoftmax = by_type<softmax<float>, softmax<double>>;
  constexpr Kernel kLayer = by_type<layer_normalization<float>, layer_normalization<double>>;
  return {
      {"BatchNormalization", by_type<batch_normalization<float>, batch_normalization<double>>},
      {"LRN", by_type<local_response<float>, local_response<double>>},
      {"LayerNormalization", kLayer},
      {"LogSoftmax", kSoftmax},
      {"RMSNormalization", kLayer},
      {"Softmax", kSoftmax},
  };
}

}  // namespace tenon::portable
