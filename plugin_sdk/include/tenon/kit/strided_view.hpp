// Tensors as strides over a buffer, so that transposing, slicing, broadcasting and most reshaping
// move nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace tenon::kit {

using Dims = std::vector<int64_t>;

/// 0, 1, 2, ...
template <class List = Dims>
List plain_order(size_t rank) {
  List order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// The plain order with one axis moved to the end: channels last, for axis 1.
template <class List = Dims>
List order_with_last(size_t rank, size_t axis) {
  List order = plain_order<List>(rank);
  const auto moved = order.begin() + static_cast<ptrdiff_t>(axis);
  std::rotate(moved, moved + 1, order.end());
  return order;
}

template <class List = Dims>
List inverse_order(const List& order) {
  List inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

/// Item i of the result is dims[order[i]].
template <class List = Dims>
List permute(const List& dims, const List& order) {
  List result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = dims[order[i]];
  return result;
}

/// Where a view's first element is: one of the backend's buffers, and an offset in elements.
struct Place {
  int buffer = -1;
  int64_t offset = 0;
};

/// `P` is Place, or any type with its two members and more, such as an element type. `List` is
/// any type that is made and read like a vector, such as one that stays off the heap.
template <class P = Place, class List = Dims>
struct StridedView {
  P place = {};
  List dims = {};
  /// In elements. That of an axis of one element means nothing.
  List strides = {};

  static StridedView row_major(P place, List dims) {
    List strides(dims.size());
    int64_t stride = 1;
    for (size_t axis = dims.size(); axis-- > 0;) {
      strides[axis] = stride;
      stride *= dims[axis];
    }
    return {std::move(place), std::move(dims), std::move(strides)};
  }

  /// Dense, with its axes in memory in this order, outermost first.
  static StridedView in_order(P place, const List& dims, const List& order) {
    return row_major(std::move(place), permute(dims, order)).permuted(inverse_order(order));
  }

  /// False for the default view, which stands for an absent operand.
  explicit operator bool() const { return place.buffer >= 0; }
  size_t rank() const { return dims.size(); }
  int64_t size() const {
    int64_t count = 1;
    for (const int64_t dim : dims) count *= dim;
    return count;
  }

  bool is_row_major() const {
    int64_t stride = 1;
    for (size_t axis = rank(); axis-- > 0;) {
      if (dims[axis] != 1 && strides[axis] != stride) return false;
      stride *= dims[axis];
    }
    return true;
  }

  /// Whether an element stands for several.
  bool is_broadcast() const {
    for (size_t axis = 0; axis < rank(); ++axis) {
      if (dims[axis] > 1 && strides[axis] == 0) return true;
    }
    return false;
  }

  /// The axes from the outermost in memory to the innermost. Those of one element come first,
  /// unless the plain order fits.
  List memory_order() const {
    List order = plain_order<List>(rank());
    if (is_broadcast() || is_row_major()) return order;
    const auto key = [&](int64_t axis) {
      return dims[axis] == 1 ? INT64_MAX : std::abs(strides[axis]);
    };
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return key(a) != key(b) ? key(a) > key(b) : a < b; });
    return order;
  }

  /// Axis i of the result is axis order[i] of this.
  StridedView permuted(const List& order) const {
    return {place, permute(dims, order), permute(strides, order)};
  }

  /// With the last two axes exchanged.
  StridedView transposed() const {
    StridedView result = *this;
    std::swap(result.dims[rank() - 2], result.dims[rank() - 1]);
    std::swap(result.strides[rank() - 2], result.strides[rank() - 1]);
    return result;
  }

  /// By NumPy's rules. Leading axes of one element may also be dropped.
  StridedView broadcast_to(const List& target) const {
    StridedView result = {place, target, List(target.size(), 0)};
    for (size_t back = 1; back <= std::min(rank(), target.size()); ++back) {
      if (dims[rank() - back] != 1) result.strides[target.size() - back] = strides[rank() - back];
    }
    return result;
  }

  /// `count` elements of an axis, from `first` on. The step may be negative.
  StridedView sliced(size_t axis, int64_t first, int64_t count, int64_t step = 1) const {
    StridedView result = *this;
    result.place.offset += first * strides[axis];
    result.dims[axis] = count;
    if (count > 1) result.strides[axis] *= step;  // a step that is never taken may be huge
    return result;
  }

  /// `target` has as many elements. Empty if they would have to move.
  std::optional<StridedView> reshaped(const List& target) const {
    if (size() == 0) return row_major(place, target);
    StridedView result = {place, target, List(target.size())};
    // From the back, each new axis is cut from a run of old axes that are evenly spaced.
    size_t unused = rank();
    int64_t run = 1;
    int64_t stride = 1;
    for (size_t axis = target.size(); axis-- > 0;) {
      while (run % target[axis] != 0) {
        const size_t old = --unused;
        if (dims[old] == 1) continue;
        if (run == 1) stride = strides[old];
        if (strides[old] != stride * run) return std::nullopt;
        run *= dims[old];
      }
      result.strides[axis] = stride;
      stride *= target[axis];
      run /= target[axis];
    }
    return result;
  }
};

}  // namespace tenon::kit
