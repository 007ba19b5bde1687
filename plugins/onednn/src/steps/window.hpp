// The geometry of convolutions and pools.
#pragma once

#include "engine/view.hpp"

namespace tenon::onednn {

/// One entry for each spatial axis.
struct Window {
  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;

  int64_t extent(size_t axis) const { return ((kernel[axis] - 1) * dilations[axis]) + 1; }
};

/// Row-major [count, height, width, channels].
struct Images {
  explicit Images(const View& view)
      : place(view.place),
        count(static_cast<size_t>(view.dims[0])),
        height(static_cast<size_t>(view.dims[1])),
        width(static_cast<size_t>(view.dims[2])),
        channels(static_cast<size_t>(view.dims[3])) {}

  size_t pixels() const { return count * height * width; }
  size_t pixel(size_t image, size_t y, size_t x) const {
    return (((image * height) + y) * width) + x;
  }
  Matrix matrix() const { return {place, pixels(), channels, channels}; }

  Place place;
  size_t count;
  size_t height;
  size_t width;
  size_t channels;
};

}  // namespace tenon::onednn
