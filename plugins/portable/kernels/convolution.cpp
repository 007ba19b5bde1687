// Convolutions, as matrix products over unfolded patches.
#include "core/operators.hpp"
#include "core/window.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

template <class T>
struct Convolution {
  Window window;
  int64_t batch;
  int64_t groups;
  /// Input channels and filters of one group.
  int64_t channels;
  int64_t filters;
  const T* x;
  const T* weights;
  const T* bias;
  T* y;

  T bias_of(int64_t filter) const { return bias == nullptr ? T() : bias[filter]; }
};

/// Each filter reads one channel, so a matrix product would gain nothing.
template <class T>
void convolve_depthwise(Call& call, const Convolution<T>& conv) {
  const Window& window = conv.window;
  const plugin::Span<TapRun> runs = window.all_runs(call);
  const int64_t filters = conv.groups * conv.filters;
  const int64_t cost = window.position_count * window.tap_count;
  call.parallel(conv.batch * filters, cost, [&](int64_t begin, int64_t end, int) {
    const int64_t step = window.step();
    for (int64_t plane = begin; plane < end; ++plane) {
      const T* x = conv.x + plane / conv.filters * window.pixel_count;
      const T* weights = conv.weights + plane % filters * window.tap_count;
      T* y = conv.y + plane * window.position_count;
      std::fill_n(y, window.position_count, conv.bias_of(plane % filters));
      for (const TapRun& run : runs) {
        const T weight = weights[run.tap];
        const T* from = x + run.pixel;
        T* to = y + run.position;
        const int64_t count = run.count;
        if (step == 1) {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
        } else {
          for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i * step];
        }
      }
    }
  });
}

/// Writes, for each channel and tap, a row of the pixels that `width` positions see.
template <class T>
void unfold(const Window& window, plugin::Span<TapRun> runs, int64_t first, int64_t width,
            const T* x, int64_t channels, T* patches) {
  const int64_t step = window.step();
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::fill_n(patches, window.tap_count * width, T());
    for (const TapRun& run : runs) {
      const T* from = x + run.pixel;
      T* to = patches + run.tap * width + (run.position - first);
      if (step == 1) {
        std::copy_n(from, run.count, to);
      } else {
        for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * step];
      }
    }
    x += window.pixel_count;
    patches += window.tap_count * width;
  }
}

bool is_pointwise(const Window& window) {
  return window.tap_count == 1 && product(window.strides) == 1 &&
         Shape(window.image) == Shape(window.positions);
}

template <class T>
void convolve_tiles(Call& call, const Convolution<T>& conv) {
  const Window& window = conv.window;
  const int64_t positions = window.position_count;
  const int64_t taps = window.tap_count;
  const int64_t width = tile_size(positions, 240);
  const int64_t height = tile_size(conv.filters, 144);
  const int64_t across = ceil_div(positions, width);
  const int64_t tiles = across * ceil_div(conv.filters, height);
  const bool pointwise = is_pointwise(window);
  // Patches are unfolded a few channels at a time, so that they stay in the cache.
  const int64_t depth = pointwise ? conv.channels : std::min(conv.channels, ceil_div(288, taps));
  const int64_t patch_size = pointwise ? 0 : checked_product(Dims{depth, taps, width});
  const int64_t run_count = window.max_runs(width);
  T* all_patches = call.temporary<T>({call.workers(), patch_size});
  auto* all_runs = call.temporary<TapRun>({call.workers(), run_count});

  const auto do_tile = [&](int64_t group, int64_t row, int64_t first, int worker) {
    const int64_t rows = std::min(height, conv.filters - row);
    const int64_t count = std::min(width, positions - first);
    const int64_t filter = group % conv.groups * conv.filters + row;
    T* y = conv.y + (group * conv.filters + row) * positions + first;
    for (int64_t i = 0; i < rows; ++i) {
      std::fill_n(y + i * positions, count, conv.bias_of(filter + i));
    }
    const auto runs = window.find_runs(first, first + count, all_runs + worker * run_count);
    T* patches = all_patches + worker * patch_size;
    const Matrix<T> weights = {conv.weights, conv.channels * taps};
    for (int64_t channel = 0; channel < conv.channels; channel += depth) {
      const int64_t channels = std::min(depth, conv.channels - channel);
      const T* x = conv.x + (group * conv.channels + channel) * window.pixel_count;
      if (!pointwise) unfold(window, runs, first, count, x, channels, patches);
      gemm<T>(rows, count, channels * taps, 1, weights.from(filter, channel * taps),
              pointwise ? Matrix<T>{x + first, positions} : Matrix<T>{patches, count}, y,
              positions);
    }
  };
  const int64_t cost = width * height * conv.channels * taps / 4;
  call.parallel(
      conv.batch * conv.groups * tiles, cost, [&](int64_t begin, int64_t end, int worker) {
        for (int64_t item = begin; item < end; ++item) {
          do_tile(item / tiles, item % tiles / across * height, item % across * width, worker);
        }
      });
}

template <class T>
void conv(Call& call) {
  convolve(call, call.read<T>(0), call.read<T>(1), call.in(1).shape(), call.read<T>(2),
           call.write<T>());
}

/// The reverse of unfold, for one channel: adds each tap's row into the image.
template <class T>
void fold(const Window& window, plugin::Span<TapRun> runs, const T* patches, T* image) {
  const int64_t step = window.step();
  for (const TapRun& run : runs) {
    const T* from = patches + run.tap * window.position_count + run.position;
    for (int64_t i = 0; i < run.count; ++i) image[run.pixel + i * step] += from[i];
  }
}

template <class T>
void conv_transpose(Call& call) {
  const Window window(call, spatial(call.out()), spatial(call.in(0)), spatial(call.in(1)));
  const plugin::Span<TapRun> runs = window.all_runs(call);
  const int64_t groups = call.integer("group", 1);
  const int64_t channels = call.in(0).dim(1) / groups;
  const int64_t filters = call.in(1).dim(1);
  const int64_t positions = window.position_count;
  const int64_t taps = window.tap_count;
  const int64_t block = std::min(filters, ceil_div(64, taps));
  const int64_t blocks = ceil_div(filters, block);
  const T* x = call.read<T>(0);
  const Matrix<T> weights = {call.read<T>(1), filters * taps, true};
  const T* bias = call.read<T>(2);
  T* y = call.write<T>();
  T* all_patches = call.temporary<T>({call.workers(), block, taps, positions});

  const int64_t items = call.out().dim(0) * groups * blocks;
  const int64_t patch_size = block * taps * positions;
  call.parallel(items, patch_size * channels / 4, [&](int64_t begin, int64_t end, int worker) {
    T* patches = all_patches + worker * patch_size;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t group = item / blocks;
      const int64_t first = item % blocks * block;
      const int64_t count = std::min(block, filters - first);
      std::fill_n(patches, patch_size, T());
      gemm<T>(count * taps, positions, channels, 1,
              weights.from(first * taps, group % groups * channels),
              {x + group * channels * positions, positions}, patches, positions);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t plane = group * filters + first + i;
        T* image = y + plane * window.pixel_count;
        std::fill_n(image, window.pixel_count,
                    bias == nullptr ? T() : bias[plane % (groups * filters)]);
        fold(window, runs, patches + i * taps * positions, image);
      }
    }
  });
}

template <class T>
void col2im(Call& call) {
  Window window(call, spatial(call.out()), spatial(call.out()), call.list(2));
  const int rank = window.image.size();
  for (int axis = 0; axis < rank; ++axis) {
    window.positions[axis] = window.position_count_along(axis, window.image[axis]);
  }
  window.position_count = product(window.positions);
  const plugin::Span<TapRun> runs = window.all_runs(call);
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  std::fill_n(y, size_of(call.out()), T());
  for (int64_t plane = 0; plane < product(call.out().shape(), 0, 2); ++plane) {
    fold(window, runs, x + plane * window.tap_count * window.position_count,
         y + plane * window.pixel_count);
  }
}

}  // namespace

template <class T>
void convolve(Call& call, const T* x, const T* weights, Shape weights_shape, const T* bias, T* y) {
  const int64_t groups = call.integer("group", 1);
  const Window window(call, spatial(call.in(0)), spatial(call.out()), axes_of(weights_shape, 2));
  const Convolution<T> task = {window,
                               call.out().dim(0),
                               groups,
                               weights_shape[1],
                               weights_shape[0] / groups,
                               x,
                               weights,
                               bias,
                               y};
  if (task.channels == 1 && task.filters <= 4) return convolve_depthwise(call, task);
  convolve_tiles(call, task);
}

template void convolve(Call&, const double*, const double*, Shape, const double*, double*);

Operators convolution_operators() {
  return {
      {"Col2Im", by_type<col2im<float>, col2im<double>, col2im<int64_t>>},
      {"Conv", by_type<conv<float>, conv<double>>},
      {"ConvTranspose", by_type<conv_transpose<float>, conv_transpose<double>>},
  };
}

}  // namespace tenon::portable
