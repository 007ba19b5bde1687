#include "engine/view.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::onednn {

size_t element_count(const Dims& dims) {
  size_t count = 1;
  for (const int64_t dim : dims) count *= static_cast<size_t>(dim);
  return count;
}

View View::row_major(Place place, Dims dims) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return {place, std::move(dims), std::move(strides)};
}

bool View::is_row_major() const {
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0;) {
    if (dims[axis] != 1 && strides[axis] != stride) return false;
    stride *= dims[axis];
  }
  return true;
}

bool View::is_broadcast() const {
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

Dims View::memory_order() const {
  Dims order = plain_order(rank());
  if (is_broadcast() || is_row_major()) return order;
  // The stride of an axis of one element means nothing, so those go first.
  const auto key = [&](int64_t axis) { return dims[axis] == 1 ? INT64_MAX : strides[axis]; };
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return key(a) != key(b) ? key(a) > key(b) : a < b; });
  return order;
}

View View::permuted(const Dims& order) const {
  return {place, permute(dims, order), permute(strides, order)};
}

View View::broadcast_to(const Dims& target) const {
  View result = {place, target, Dims(target.size(), 0)};
  const size_t added = target.size() - rank();
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

View View::sliced(size_t axis, int64_t first, int64_t count, int64_t step) const {
  View result = *this;
  result.place.offset += first * strides[axis];
  result.dims[axis] = count;
  if (count > 1) result.strides[axis] *= step;
  return result;
}

std::optional<View> View::reshaped(const Dims& target) const {
  View result = {place, target, Dims(target.size(), 1)};
  // From the back, each new axis is cut from a run of old axes that are adjacent in memory.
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

std::optional<Matrix> View::as_matrix(size_t columns) const {
  const size_t rows = size() / columns;
  if (is_row_major()) return Matrix{place, rows, columns, columns};
  const auto flat = reshaped({static_cast<int64_t>(rows), static_cast<int64_t>(columns)});
  if (!flat || (columns > 1 && flat->strides[1] != 1)) return std::nullopt;
  return Matrix{place, rows, columns, static_cast<size_t>(flat->strides[0])};
}

Dims plain_order(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims order_with_last(size_t rank, size_t axis) {
  Dims order = plain_order(rank);
  const auto moved = order.begin() + static_cast<ptrdiff_t>(axis);
  std::rotate(moved, moved + 1, order.end());
  return order;
}

Dims inverse_order(const Dims& order) {
  Dims inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Dims permute(const Dims& dims, const Dims& order) {
  Dims result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = dims[order[i]];
  return result;
}

}  // namespace tenon::onednn
