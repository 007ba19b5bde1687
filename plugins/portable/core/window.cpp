#include "core/window.hpp"

namespace tenon::portable {

Window::Window(const Call& call, Shape image_shape, Shape positions_shape, Shape kernel_shape)
    : kit::Window<Dims>(kit::read_window<Dims>(call.node(), kernel_shape)),
      image(image_shape),
      positions(positions_shape),
      pixel_count(product(image)),
      position_count(product(positions)),
      tap_count(checked_product(kernel)) {}

std::pair<int64_t, int64_t> Window::useful_taps(int axis) const {
  const int64_t travel = (positions[axis] - 1) * strides[axis];
  const int64_t first = std::max<int64_t>(0, ceil_div(before[axis] - travel, dilations[axis]));
  const int64_t last =
      std::min(kernel[axis], ceil_div(before[axis] + image[axis], dilations[axis]));
  return {first, std::max<int64_t>(last - first, 0)};
}

int64_t Window::max_runs(int64_t count) const {
  if (count == 0) return 0;
  Dims factors = {ceil_div(count, positions.back()) + 1};
  for (int axis = 0; axis < image.size(); ++axis) factors.push_back(useful_taps(axis).second);
  return checked_product(factors);
}

plugin::Span<TapRun> Window::find_runs(int64_t begin, int64_t end, TapRun* buffer) const {
  if (begin >= end) return {};
  const int last = image.size() - 1;
  const int64_t width = positions.back();
  const Shape rows = axes_of(positions, 0, last);
  size_t found = 0;
  Dims first_taps;
  Dims useful;
  for (int axis = 0; axis <= last; ++axis) {
    first_taps.push_back(useful_taps(axis).first);
    useful.push_back(useful_taps(axis).second);
  }
  const Dims tap_strides = dense_strides(kernel);
  const int64_t useful_count = product(useful);
  for (int64_t i = 0; i < useful_count; ++i) {
    Dims taps = unravel(i, useful);
    for (int axis = 0; axis <= last; ++axis) taps[axis] += first_taps[axis];
    const int64_t tap = offset_of(taps, tap_strides);
    const int64_t shift = taps[last] * dilations[last] - before[last];
    const int64_t lowest = std::max<int64_t>(0, ceil_div(-shift, step()));
    const int64_t highest = std::min(width, ceil_div(image[last] - shift, step()));
    if (lowest >= highest) continue;
    Dims row = unravel(begin / width, rows);
    for (int64_t start = begin / width * width; start < end; start += width) {
      const int64_t first = std::max(lowest, begin - start);
      const int64_t count = std::min(highest, end - start) - first;
      bool inside = count > 0;
      int64_t line = 0;
      for (int axis = 0; axis < last; ++axis) {
        const int64_t at = row[axis] * strides[axis] + taps[axis] * dilations[axis] - before[axis];
        inside = inside && at >= 0 && at < image[axis];
        line = line * image[axis] + at;
      }
      if (inside) {
        buffer[found++] = {tap, start + first, line * image[last] + first * step() + shift, count};
      }
      next_index(row, rows);
    }
  }
  return {buffer, found};
}

plugin::Span<TapRun> Window::all_runs(Call& call) const {
  return find_runs(0, position_count, call.temporary<TapRun>({max_runs(position_count)}));
}

}  // namespace tenon::portable
