#include "core/basics.hpp"

namespace tenon::portable {

void reject(const std::string& cause) {
  throw plugin::Failure(plugin::fail(cause, plugin::Code::InvalidArgument));
}

void reject_index(int64_t index, int64_t size) {
  reject("index " + std::to_string(index) + " is out of range for an axis of size " +
         std::to_string(size));
}

void check_sequence_length(int64_t length, int64_t steps) {
  if (length >= 0 && length <= steps) return;
  reject("sequence length " + std::to_string(length) + " is not from 0 to " +
         std::to_string(steps));
}

int64_t product(Shape shape, size_t first, size_t last) {
  int64_t count = 1;
  for (const int64_t dim : axes_of(shape, first, last)) count *= dim;
  return count;
}

int64_t checked_product(Shape factors) {
  int64_t count = 1;
  for (const int64_t factor : factors) {
    if (factor < 0 || __builtin_mul_overflow(count, factor, &count)) throw std::bad_alloc();
  }
  return count;
}

Dims dense_strides(Shape shape) {
  Dims strides(static_cast<int>(shape.size()), 1);
  for (int axis = strides.size() - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  }
  return strides;
}

Dims broadcast_strides(Shape shape, size_t rank) {
  Dims strides(static_cast<int>(rank), 0);
  int64_t stride = 1;
  for (size_t back = 1; back <= std::min(rank, shape.size()); ++back) {
    const int64_t dim = shape[shape.size() - back];
    if (dim != 1) strides[rank - back] = stride;
    stride *= dim;
  }
  return strides;
}

int64_t offset_of(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

Dims unravel(int64_t position, Shape shape) {
  Dims index(static_cast<int>(shape.size()), 0);
  for (int axis = index.size() - 1; axis >= 0 && position != 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

bool next_index(Dims& index, Shape shape) {
  for (int axis = index.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace tenon::portable
