// Slice's four lists as one range for each axis.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tenon/plugin/graph.hpp>
#include <vector>

namespace tenon::kit {

/// The elements first, first + step, ... of one axis. `first` is 0 if there are none, and `step`
/// is 1 if there are fewer than two, so neither overflows when multiplied by a stride.
struct SliceRange {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};

/// ONNX's rule for an axis of `size` elements. `step` is not 0.
inline SliceRange slice_range(int64_t size, int64_t start, int64_t end, int64_t step = 1) {
  if (size == 0) return {};
  if (start < 0) start += size;
  if (end < 0) end += size;
  const int64_t back = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start, 0, size - back);
  end = std::clamp<int64_t>(end, -back, size - back);
  const int64_t span = step < 0 ? start - end : end - start;
  if (span <= 0) return {};
  const int64_t more = step < 0 ? -((span - 1) / step) : (span - 1) / step;
  return {start, more + 1, more == 0 ? 1 : step};
}

/// Sets `ranges[axis]` for every axis of `shape`. The lists are any with size() and []; `axes` and
/// `steps` may be empty. They must be sound, as the host has checked for a node that it offers.
template <class Shape, class List>
void decode_slice(const Shape& shape, const List& starts, const List& ends, const List& axes,
                  const List& steps, SliceRange* ranges) {
  const auto rank = static_cast<int64_t>(shape.size());
  for (int64_t axis = 0; axis < rank; ++axis) ranges[axis] = {0, shape[axis], 1};
  for (size_t i = 0; i < starts.size(); ++i) {
    int64_t axis = axes.empty() ? static_cast<int64_t>(i) : axes[i];
    if (axis < 0) axis += rank;
    ranges[axis] = slice_range(shape[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]);
  }
}

/// The elements of an int32 or int64 constant; none if it is omitted. Throws Failure, with
/// Code::Unsupported, if it is not constant.
inline std::vector<int64_t> integers_of(plugin::Value value) {
  if (!value || value.size() == 0) return {};
  if (!value.is_constant()) {
    throw plugin::Failure(plugin::decline("its indices are computed at run time"));
  }
  if (value.dtype() == plugin::DType::Int32) {
    return {value.data<int32_t>(), value.data<int32_t>() + value.size()};
  }
  return {value.data<int64_t>(), value.data<int64_t>() + value.size()};
}

/// One range for each axis of a Slice node's input.
inline std::vector<SliceRange> read_slice(const plugin::Node& node) {
  std::vector<SliceRange> ranges(node.input(0).shape().size());
  decode_slice(node.input(0).shape(), integers_of(node.input(1)), integers_of(node.input(2)),
               integers_of(node.input(3)), integers_of(node.input(4)), ranges.data());
  return ranges;
}

}  // namespace tenon::kit
