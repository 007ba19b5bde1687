#include "steps/window.hpp"

#include <algorithm>

namespace tenon::onednn {

Window widened(const Window& window, size_t rank) {
  return {window.kernel.padded_to(rank, 1), window.strides.padded_to(rank, 1),
          window.dilations.padded_to(rank, 1), window.before.padded_to(rank, 0),
          window.after.padded_to(rank, 0)};
}

Sweep::Sweep(const Window& sliding, const View& pixels, const Dims& output_dims)
    : window(widened(sliding, 3)),
      input(pixels.place),
      count(static_cast<size_t>(pixels.dims[0])),
      channels(static_cast<size_t>(pixels.dims.back())) {
  std::copy(pixels.dims.begin() + 1, pixels.dims.end() - 1, from.end() - sliding.rank());
  std::copy(output_dims.begin() + 1, output_dims.end() - 1, to.end() - sliding.rank());
}

void Sweep::locate(const float* data, const float* padding, Range range,
                   const float** starts) const {
  // Coordinates in the padding wrap around, and so fail the comparisons.
  const auto source = [&](size_t axis, size_t position, int64_t tap) {
    return (position * window.strides[axis]) + (tap * window.dilations[axis]) - window.before[axis];
  };
  const auto step = static_cast<size_t>(window.strides[2]);
  const size_t width = from[2];
  const size_t pixel_size = channels;
  for (size_t pixel = range.begin; pixel < range.end;) {
    const size_t line = pixel / to[2];
    const size_t first = pixel % to[2];
    const size_t length = std::min(to[2] - first, range.end - pixel);
    const float** next = starts + (pixel - range.begin);
    for (int64_t kz = 0; kz < window.kernel[0]; ++kz) {
      const size_t z = source(0, line / to[1] % to[0], kz);
      const size_t plane = (line / to[1] / to[0] * from[0]) + z;
      for (int64_t ky = 0; ky < window.kernel[1]; ++ky) {
        const size_t y = source(1, line % to[1], ky);
        const bool inside = z < from[0] && y < from[1];
        const float* row = inside ? data + (((plane * from[1]) + y) * width * pixel_size) : nullptr;
        for (int64_t kx = 0; kx < window.kernel[2]; ++kx, next += range.size()) {
          size_t x = source(2, first, kx);
          for (size_t i = 0; i < length; ++i, x += step) {
            next[i] = inside && x < width ? row + (x * pixel_size) : padding;
          }
        }
      }
    }
    pixel += length;
  }
}

}  // namespace tenon::onednn
