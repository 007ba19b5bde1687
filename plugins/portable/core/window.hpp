// The geometry of a sliding window over any number of axes, for convolutions and pools.
#pragma once

#include <tenon/kit/window.hpp>

#include "core/call.hpp"

namespace tenon::portable {

/// Consecutive window positions at which one tap of the kernel lies inside the image.
struct TapRun {
  int64_t tap;
  int64_t position;
  /// The first position's pixel. The others follow at Window::step().
  int64_t pixel;
  int64_t count;
};

/// Taps, positions and pixels are all numbered in row-major order.
struct Window : kit::Window<Dims> {
  /// Takes strides, dilations and pads from the node. The shapes are of the spatial axes only.
  Window(const Call& call, Shape image_shape, Shape positions_shape, Shape kernel_shape);

  int64_t position_count_along(size_t axis, int64_t size) const {
    return kit::Window<Dims>::positions(axis, size);
  }
  int64_t step() const { return strides.back(); }
  /// The most runs that `count` consecutive positions can have.
  int64_t max_runs(int64_t count) const;
  /// Lists the runs of positions [begin, end), tap by tap, in `buffer`.
  plugin::Span<TapRun> find_runs(int64_t begin, int64_t end, TapRun* buffer) const;
  plugin::Span<TapRun> all_runs(Call& call) const;

  Dims image;
  Dims positions;
  int64_t pixel_count;
  int64_t position_count;
  int64_t tap_count;

 private:
  /// The taps along one axis that some position may lay on the image, as first and count. A pool's
  /// kernel is only an attribute, so it can be far larger than any tensor.
  std::pair<int64_t, int64_t> useful_taps(int axis) const;
};

/// The axes after batch and channel.
inline Shape spatial(Value value) { return axes_of(value.shape(), 2); }

}  // namespace tenon::portable
