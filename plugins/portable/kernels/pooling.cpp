// Pools over a sliding window. The global ones are reductions.
#include "core/operators.hpp"
#include "core/strided.hpp"
#include "core/window.hpp"
#include "kernels/arithmetic.hpp"

namespace tenon::portable {
namespace {

Window pool_window(const Call& call) {
  return {call, spatial(call.in(0)), spatial(call.out()), call.integers("kernel_shape")};
}

/// Folds each window from `initial` with `add`, then calls `finish` on each output plane.
template <class T, class Add, class Finish>
void pool(Call& call, const Window& window, T initial, Add add, Finish finish) {
  const plugin::Span<TapRun> runs = window.all_runs(call);
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  const int64_t cost = window.position_count * window.tap_count;
  call.parallel(product(call.out().shape(), 0, 2), cost, [&](int64_t begin, int64_t end, int) {
    const int64_t step = window.step();
    for (int64_t plane = begin; plane < end; ++plane) {
      T* pooled = y + plane * window.position_count;
      std::fill_n(pooled, window.position_count, initial);
      for (const TapRun& run : runs) {
        const T* from = x + plane * window.pixel_count + run.pixel;
        T* to = pooled + run.position;
        const int64_t count = run.count;
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) to[i] = add(to[i], from[i * step]);
      }
      finish(pooled);
    }
  });
}

int64_t column_major(int64_t pixel, const Dims& image) {
  const Dims index = unravel(pixel, image);
  int64_t at = 0;
  for (int axis = image.size() - 1; axis >= 0; --axis) at = at * image[axis] + index[axis];
  return at;
}

void max_pool_with_indices(Call& call) {
  const Window window = pool_window(call);
  const plugin::Span<TapRun> runs = window.all_runs(call);
  const bool by_columns = call.flag("storage_order");
  const auto* x = call.read<double>(0);
  auto* y = call.write<double>();
  auto* indices = call.write<int64_t>(1);
  for (int64_t plane = 0; plane < product(call.in(0).shape(), 0, 2); ++plane) {
    const double* image = x + plane * window.pixel_count;
    int64_t* best = indices + plane * window.position_count;
    std::fill_n(best, window.position_count, -1);
    for (const TapRun& run : runs) {
      for (int64_t i = 0; i < run.count; ++i) {
        const int64_t pixel = run.pixel + i * window.step();
        int64_t& held = best[run.position + i];
        if (held < 0 || sorts_before(image[held], image[pixel])) held = pixel;
      }
    }
    for (int64_t i = 0; i < window.position_count; ++i) {
      *y++ = best[i] < 0 ? -HUGE_VAL : image[best[i]];
      if (best[i] < 0) continue;
      if (by_columns) best[i] = column_major(best[i], window.image);
      best[i] += plane * window.pixel_count;
    }
  }
}

template <class T>
void max_pool(Call& call) {
  if (call.out(1)) return max_pool_with_indices(call);
  // A window may see nothing but padding.
  T lowest = -INFINITY;
  if (call.out().dtype() == DType::Int8) lowest = INT8_MIN;
  if (call.out().dtype() == DType::UInt8) lowest = 0;
  pool(call, pool_window(call), lowest, Larger(), [](T*) {});
}

/// How many taps count at each position. What ceil_mode adds beyond the pads never does.
template <class T>
const T* window_sizes(Call& call, const Window& window) {
  const bool with_pads = call.flag("count_include_pad");
  const int rank = window.image.size();
  T* sizes = call.temporary<T>({window.position_count});
  Dims index(rank, 0);
  for (int64_t i = 0; i < window.position_count; ++i, next_index(index, window.positions)) {
    sizes[i] = 1;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t start = index[axis] * window.strides[axis] - window.pads[axis];
      const int64_t end = window.image[axis] + (with_pads ? window.pads[rank + axis] : 0);
      const int64_t gap = window.dilations[axis];
      const int64_t first = with_pads ? 0 : std::max<int64_t>(0, ceil_div(-start, gap));
      const int64_t last = std::min(window.kernel[axis], ceil_div(end - start, gap));
      sizes[i] *= static_cast<T>(std::max<int64_t>(last - first, 1));
    }
  }
  return sizes;
}

template <class T>
void average_pool(Call& call) {
  const Window window = pool_window(call);
  const T* sizes = window_sizes<T>(call, window);
  pool(
      call, window, T(), [](T sum, T x) { return sum + x; },
      [&](T* sums) {
        for (int64_t i = 0; i < window.position_count; ++i) sums[i] /= sizes[i];
      });
}

void lp_pool(Call& call) {
  const Window window = pool_window(call);
  const auto p = static_cast<double>(call.integer("p", 2));
  pool(
      call, window, 0.0, [p](double sum, double x) { return sum + std::pow(std::fabs(x), p); },
      [&](double* sums) {
        for (int64_t i = 0; i < window.position_count; ++i) sums[i] = std::pow(sums[i], 1 / p);
      });
}

void max_unpool(Call& call) {
  const Value x = call.in(0);
  const Shape shape = call.out().shape();
  const size_t width = element_size(x.dtype());
  const Shape indices = call.list(1);
  const char* values = call.in_bytes(0);
  char* y = call.out_bytes();
  // Indices count in the shape that the attributes give, even when output_shape is larger.
  const Window window(call, spatial(call.out()), spatial(x), call.integers("kernel_shape"));
  const int rank = window.image.size();
  Dims natural = shape;
  for (int axis = 0; axis < rank; ++axis) {
    natural[axis + 2] = (x.dim(axis + 2) - 1) * window.strides[axis] + window.kernel[axis] -
                        window.pads[axis] - window.pads[rank + axis];
  }
  const Dims strides = dense_strides(shape);
  const int64_t count = product(natural);
  fill_elements(call, y, product(shape), width, nullptr);
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < 0 || indices[i] >= count) reject_index(indices[i], count);
    copy_bytes(y + offset_of(unravel(indices[i], natural), strides) * width, values + i * width,
               width);
  }
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", by_type<average_pool<float>, average_pool<double>>},
      {"LpPool", lp_pool},
      {"MaxPool", by_type<max_pool<float>, max_pool<double>, max_pool<float>>},
      {"MaxUnpool", max_unpool, whole_bytes},
  };
}

}  // namespace tenon::portable
