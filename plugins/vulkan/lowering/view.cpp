#include "lowering/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tenon::vulkan {

int64_t product_of(const Dims& dims) {
  int64_t product = 1;
  for (const int64_t dim : dims) product *= dim;
  return product;
}

Order natural_order(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

View View::filling(int slot, const Dims& dims, const Order& order) {
  View view = {slot, 0, dims, Dims(dims.size())};
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    view.strides[order[i]] = stride;
    stride *= dims[order[i]];
  }
  return view;
}

bool View::is_compact() const {
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0;) {
    if (dims[axis] != 1 && strides[axis] != stride) return false;
    stride *= dims[axis];
  }
  return offset == 0;
}

bool View::has_aligned_quads() const {
  if (strides.back() != 1 || dims.back() % 4 != 0 || offset % 4 != 0) return false;
  for (size_t axis = 0; axis + 1 < rank(); ++axis) {
    if (dims[axis] != 1 && strides[axis] % 4 != 0) return false;
  }
  return true;
}

Order View::memory_order() const {
  Order order = natural_order(rank());
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0 && dims[axis] != 1) return order;
  }
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return std::pair(std::abs(strides[b]), a) < std::pair(std::abs(strides[a]), b);
  });
  return order;
}

View View::permuted(const Order& order) const {
  View view = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    view.dims[axis] = dims[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

View View::transposed() const {
  Order order = natural_order(rank());
  std::swap(order[rank() - 2], order[rank() - 1]);
  return permuted(order);
}

View View::broadcast(const Dims& target) const {
  View view = {slot, offset, target, Dims(target.size(), 0)};
  for (size_t back = 1; back <= std::min(rank(), target.size()); ++back) {
    if (dims[rank() - back] != 1) view.strides[target.size() - back] = strides[rank() - back];
  }
  return view;
}

View View::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.dims[axis] = count;
  if (count > 1) view.strides[axis] *= step;  // a step that is never taken may be huge
  return view;
}

std::optional<View> View::reshaped(const Dims& target) const {
  View view = {slot, offset, target, Dims(target.size(), 0)};
  // From the innermost axis out, each target axis is cut from a run of evenly spaced elements.
  size_t unread = rank();
  int64_t run_length = 1;
  int64_t run_stride = 0;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run_length % target[axis] != 0) {
      --unread;
      if (dims[unread] == 1) continue;
      if (run_length == 1) run_stride = strides[unread];
      if (strides[unread] != run_length * run_stride) return std::nullopt;
      run_length *= dims[unread];
    }
    view.strides[axis] = run_stride;
    run_stride *= target[axis];
    run_length /= target[axis];
  }
  return view;
}

}  // namespace tenon::vulkan
