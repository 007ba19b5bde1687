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
      const int64_t start = index[axis] * window.strides[axis] - window.before[axis];
      const int64_t end = window.image[axis] + (with_pads ? window.after[axis] : 0);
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

/// Whether MaxPool could have given these indices for an image of this shape.
bool pooled_from(Shape image, Shape pooled, Shape indices, const Window& window) {
  const int64_t count = checked_product(image);
  Dims position(static_cast<int>(pooled.size()), 0);
  for (const int64_t index : indices) {
    if (index < 0 || index >= count) return false;
    const Dims at = unravel(index, image);
    if (at[0] != position[0] || at[1] != position[1]) return false;
    for (int axis = 0; axis < window.image.size(); ++axis) {
      const int64_t tap =
          at[axis + 2] + window.before[axis] - position[axis + 2] * window.strides[axis];
      if (tap < 0 || tap >= window.kernel[axis]) return false;
    }
    next_index(position, pooled);
  }
  return true;
}

/// Indices count in the output's shape. Older releases of ONNX count them in the smaller shape that
/// the attributes give, and pad that: the only inverse for indices that fit it and not the output.
Dims shape_of_indices(Call& call, Shape indices) {
  const Value x = call.in(0);
  const Shape shape = call.out().shape();
  const Window window(call, spatial(call.out()), spatial(x), call.integers("kernel_shape"));
  const int rank = window.image.size();
  Dims smaller = shape;
  for (int axis = 0; axis < rank; ++axis) {
    smaller[axis + 2] = (x.dim(axis + 2) - 1) * window.strides[axis] + window.kernel[axis] -
                        window.before[axis] - window.after[axis];
    if (smaller[axis + 2] < 1 || smaller[axis + 2] > shape[axis + 2]) return shape;
  }
  const bool is_padded = Shape(smaller) != shape &&
                         !pooled_from(shape, x.shape(), indices, window) &&
                         pooled_from(smaller, x.shape(), indices, window);
  return is_padded ? smaller : Dims(shape);
}

void max_unpool(Call& call) {
  const Shape shape = call.out().shape();
  const size_t width = element_size(call.in(0).dtype());
  const Shape indices = call.list(1);
  const char* values = call.in_bytes(0);
  char* y = call.out_bytes();
  const Dims counted_in = shape_of_indices(call, indices);
  const Dims strides = dense_strides(shape);
  const int64_t count = product(shape);
  fill_elements(call, y, count, width, nullptr);
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < 0 || indices[i] >= count) reject_index(indices[i], count);
    copy_bytes(y + offset_of(unravel(indices[i], counted_in), strides) * width, values + i * width,
               width);
  }
}

/// The pixels of one bin along one side of a region, whose corners are rounded and both included.
std::pair<int64_t, int64_t> roi_bin(float first, float last, int64_t bin, int64_t bins,
                                    int64_t size) {
  const float start = std::round(first);
  const float step = std::max(std::round(last) - start + 1, 1.0F) / static_cast<float>(bins);
  const auto held = [&](float at) {
    return at > 0 ? std::min(static_cast<int64_t>(std::min(at, 0x1p62F)), size) : 0;
  };
  return {held(start + std::floor(static_cast<float>(bin) * step)),
          held(start + std::ceil(static_cast<float>(bin + 1) * step))};
}

void max_roi_pool(Call& call) {
  const Shape image = call.in(0).shape();
  const Shape shape = call.out().shape();
  const float scale = call.real("spatial_scale");
  const auto* x = call.read<double>(0);
  const auto* rois = call.read<float>(1);
  auto* y = call.write<double>();
  Dims at(4, 0);
  do {
    const float* roi = rois + at[0] * 5;
    const double batch = roi[0];
    if (!(batch >= 0 && batch < static_cast<double>(image[0]))) {
      reject("region " + std::to_string(at[0]) + " names an image outside the batch");
    }
    const double* plane = x + (static_cast<int64_t>(batch) * image[1] + at[1]) * product(image, 2);
    const auto [top, bottom] = roi_bin(roi[2] * scale, roi[4] * scale, at[2], shape[2], image[2]);
    const auto [left, right] = roi_bin(roi[1] * scale, roi[3] * scale, at[3], shape[3], image[3]);
    double best = top < bottom && left < right ? -HUGE_VAL : 0;
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        best = Larger()(best, plane[row * image[3] + column]);
      }
    }
    *y++ = best;
  } while (next_index(at, shape));
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", by_type<average_pool<float>, average_pool<double>>},
      {"LpPool", lp_pool},
      {"MaxPool", by_type<max_pool<float>, max_pool<double>, max_pool<float>>},
      {"MaxRoiPool", max_roi_pool},
      {"MaxUnpool", max_unpool, whole_bytes},
  };
}

}  // namespace tenon::portable
