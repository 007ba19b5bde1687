// The geometry of convolutions and pools.
#pragma once

#include <array>
#include <tenon/kit/window.hpp>

#include "engine/team.hpp"
#include "engine/view.hpp"

namespace tenon::onednn {

using SpatialDims = InlineList<int64_t, 3>;
using Window = kit::Window<SpatialDims>;

/// With axes of one tap in front, up to this rank.
Window widened(const Window& window, size_t rank);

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

/// A window's way over images of up to three axes, with their channels last.
struct Sweep {
  /// The window's dilations and pads may be negative. `output_dims` are [count, ..., channels].
  Sweep(const Window& sliding, const View& pixels, const Dims& output_dims);

  size_t taps() const { return window.kernel[0] * window.kernel[1] * window.kernel[2]; }
  /// Of the output.
  size_t pixels() const { return count * to[0] * to[1] * to[2]; }

  /// Sets starts[tap * range.size() + i] to the input pixel that output pixel i of the range sees,
  /// or to `padding`.
  template <class T>
  void locate(const T* data, const T* padding, Range range, const T** starts) const;

  /// Of three axes.
  Window window;
  Place input;
  size_t count;
  size_t channels;
  std::array<size_t, 3> from = {1, 1, 1};
  std::array<size_t, 3> to = {1, 1, 1};
};

}  // namespace tenon::onednn
