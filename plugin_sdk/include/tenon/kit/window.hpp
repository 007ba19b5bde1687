// The window that a convolution or a pool slides over the spatial axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenon::kit {

/// Each list has one entry for each spatial axis. `List` needs push_back(), size() and [].
template <class List = std::vector<int64_t>>
struct Window {
  List kernel = {};
  List strides = {};
  List dilations = {};
  /// The padding at the start of each axis, and at its end.
  List before = {};
  List after = {};

  size_t rank() const { return kernel.size(); }
  /// From the first tap to the last.
  int64_t extent(size_t axis) const { return ((kernel[axis] - 1) * dilations[axis]) + 1; }

  /// How many times it fits along an axis of `size` elements: 0 if not once.
  int64_t positions(size_t axis, int64_t size, bool ceil_mode = false) const {
    const int64_t room =
        size + before[axis] + after[axis] - extent(axis) + (ceil_mode ? strides[axis] - 1 : 0);
    if (room < 0) return 0;
    const int64_t last = room / strides[axis];
    // Rounding up adds no window that starts in the padding at the end.
    return ceil_mode && last * strides[axis] >= size + before[axis] ? last : last + 1;
  }
};

/// Reads `strides`, `dilations` and `pads` of any node with get_ints(). Absent ones are 1, 1 and 0.
template <class List = std::vector<int64_t>, class Node, class Kernel>
Window<List> read_window(const Node& node, const Kernel& kernel_shape) {
  const auto strides = node.get_ints("strides");
  const auto dilations = node.get_ints("dilations");
  const auto pads = node.get_ints("pads");
  const size_t rank = kernel_shape.size();
  Window<List> window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window.kernel.push_back(kernel_shape[axis]);
    window.strides.push_back(strides.empty() ? 1 : strides[axis]);
    window.dilations.push_back(dilations.empty() ? 1 : dilations[axis]);
    window.before.push_back(pads.empty() ? 0 : pads[axis]);
    window.after.push_back(pads.empty() ? 0 : pads[rank + axis]);
  }
  return window;
}

/// The same with the node's `kernel_shape`, which the host fills in for convolutions too.
template <class List = std::vector<int64_t>, class Node>
Window<List> read_window(const Node& node) {
  return read_window<List>(node, node.get_ints("kernel_shape"));
}

}  // namespace tenon::kit
