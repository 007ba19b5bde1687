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

template <class T>
void Sweep::locate(const T* data, const T* padding, Range range, const T** starts) const {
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
    const T** next = starts + (pixel - range.begin);
    const size_t stack = line / to[1];
    const std::array<size_t, 3> at = {stack / to[0], stack % to[0], line % to[1]};
    for (int64_t kz = 0; kz < window.kernel[0]; ++kz) {
      const size_t z = source(0, at[1], kz);
      for (int64_t ky = 0; ky < window.kernel[1]; ++ky) {
        const size_t y = source(1, at[2], ky);
        const bool inside = z < from[0] && y < from[1];
        const size_t row = ((((at[0] * from[0]) + z) * from[1]) + y) * width;
        for (int64_t kx = 0; kx < window.kernel[2]; ++kx, next += range.size()) {
          const size_t x = source(2, first, kx);
          size_t begin = 0;
          size_t end = length;
          while (begin < end && !(inside && x + (begin * step) < width)) next[begin++] = padding;
          while (begin < end && x + ((end - 1) * step) >= width) next[--end] = padding;
          size_t offset = (row + x + (begin * step)) * pixel_size;
#pragma GCC unroll 4
          for (size_t i = begin; i < end; ++i, offset += step * pixel_size) next[i] = data + offset;
        }
      }
    }
    pixel += length;
  }
}

template void Sweep::locate(const float*, const float*, Range, const float**) const;
template void Sweep::locate(const uint8_t*, const uint8_t*, Range, const uint8_t**) const;

}  // namespace tenon::onednn
