#include "runtime/slices.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace tenon {
namespace {

// Calls `copy(offset in the whole, offset in the part, size)` for each run of a part's bytes.
template <class Copy>
void for_each_run(const Tensor& whole, size_t axis, size_t first, size_t count, const Copy& copy) {
  if (whole.byte_size() == 0 || count == 0) return;
  if (whole.dtype() != DType::String && dtype_bits(whole.dtype()) < 8) {
    raise(ErrorCode::Unsupported, "{} tensors cannot be cut or joined", dtype_name(whole.dtype()));
  }
  const auto length = static_cast<size_t>(whole.shape()[axis]);
  const size_t outer = element_count(std::span(whole.shape()).first(axis)).get();
  const size_t step = whole.byte_size() / outer / length;
  for (size_t i = 0; i < outer; ++i) {
    copy(((i * length) + first) * step, i * count * step, count * step);
  }
}

void write_part(Tensor& whole, size_t axis, size_t first, size_t count, const void* part) {
  for_each_run(whole, axis, first, count, [&](size_t to, size_t from, size_t size) {
    std::memcpy(static_cast<char*>(whole.data()) + to, static_cast<const char*>(part) + from, size);
  });
}

// Moving a string moves only its record, which still points into the tensor that it came from.
Tensor with_own_characters(Tensor moved) {
  if (moved.dtype() != DType::String) return moved;
  return Tensor::copy(DType::String, moved.shape(), moved.data(), moved.byte_size()).get();
}

}  // namespace

size_t checked_axis(int64_t axis, size_t rank) {
  const auto limit = static_cast<int64_t>(rank);
  if (axis < -limit || axis >= limit) {
    raise(ErrorCode::InvalidModel, "axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + limit : axis);
}

Tensor part_along(const Tensor& whole, size_t axis, size_t first, size_t count, bool keeps_axis) {
  Shape shape = whole.shape();
  shape[axis] = static_cast<int64_t>(count);
  if (!keeps_axis) shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  Tensor part = Tensor::allocate(whole.dtype(), std::move(shape)).get();
  // A Scan of no steps asks for a slice of an empty axis, to learn its outputs' shapes.
  if (whole.byte_size() == 0 && part.byte_size() > 0) std::memset(part.data(), 0, part.byte_size());
  for_each_run(whole, axis, first, count, [&](size_t from, size_t to, size_t size) {
    std::memcpy(static_cast<char*>(part.data()) + to, static_cast<const char*>(whole.data()) + from,
                size);
  });
  return with_own_characters(std::move(part));
}

Tensor joined_along(std::span<const Tensor> parts, int64_t signed_axis, bool new_axis) {
  const Shape& first = parts[0].shape();
  const size_t axis = checked_axis(signed_axis, first.size() + (new_axis ? 1 : 0));
  const auto length_of = [&](const Tensor& part) { return new_axis ? 1 : part.shape()[axis]; };
  int64_t total = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Shape& shape = parts[i].shape();
    bool fits = shape.size() == first.size();
    for (size_t at = 0; fits && at < shape.size(); ++at) {
      fits = shape[at] == first[at] || (at == axis && !new_axis);
    }
    if (!fits || __builtin_add_overflow(total, length_of(parts[i]), &total)) {
      raise(ErrorCode::InvalidModel, "item {} has shape {}, which cannot be joined to item 0 of {}",
            i, shape_text(shape), shape_text(first));
    }
  }
  Shape shape = first;
  if (new_axis) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 0);
  shape[axis] = total;
  Tensor whole = Tensor::allocate(parts[0].dtype(), std::move(shape)).get();
  size_t position = 0;
  for (const Tensor& part : parts) {
    const auto length = static_cast<size_t>(length_of(part));
    write_part(whole, axis, position, length, part.data());
    position += length;
  }
  return with_own_characters(std::move(whole));
}

void SliceStack::push(const Tensor& slice) {
  if (count_ == 0) {
    if (is_container(slice.dtype())) {
      raise(ErrorCode::InvalidModel, "the scan output {} is {}; expected a tensor",
            in_quotes(slice_.name), dtype_name(slice.dtype()));
    }
    slice_.dtype = slice.dtype();
    slice_.shape = slice.shape();
  } else if (slice.dtype() != slice_.dtype || slice.shape() != *slice_.shape) {
    raise(ErrorCode::InvalidModel, "the scan output {} is {} {} at first and {} {} later",
          in_quotes(slice_.name), dtype_name(slice_.dtype), shape_text(*slice_.shape),
          dtype_name(slice.dtype()), shape_text(slice.shape()));
  }
  const size_t size = slice.byte_size();
  const size_t used = count_++ * size;
  if (size == 0) return;
  if (used + size > capacity_) {
    capacity_ = std::max(used + size, 2 * used);
    const auto old = std::exchange(bytes_, allocate_bytes(capacity_));
    if (used > 0) std::memcpy(bytes_.get(), old.get(), used);
  }
  const void* elements = slice.data();
  if (slice.dtype() == DType::String) {
    const Tensor held = with_own_characters(slice);
    characters_.push_back(held.owner());
    elements = held.data();
  }
  std::memcpy(bytes_.get() + used, elements, size);
}

void SliceStack::expect(const Value& slice) {
  if (slice.dtype == DType::Undefined || !slice.shape) return;
  slice_.dtype = slice.dtype;
  Shape shape = *slice.shape;
  for (size_t i = 0; slice_.shape && slice_.shape->size() == shape.size() && i < shape.size();
       ++i) {
    if (shape[i] == kUnknownDim) shape[i] = (*slice_.shape)[i];
  }
  slice_.shape = std::move(shape);
}

Tensor SliceStack::whole(int64_t signed_axis, bool backwards) const {
  if (slice_.dtype == DType::Undefined) {
    raise(ErrorCode::InvalidModel, "it ran no iteration, and the body declares no type for {}",
          in_quotes(slice_.name));
  }
  Shape shape = slice_.shape.value_or(Shape());
  for (int64_t& dim : shape) dim = std::max<int64_t>(dim, 0);
  const size_t axis = checked_axis(signed_axis, shape.size() + 1);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), static_cast<int64_t>(count_));
  Tensor whole = Tensor::allocate(slice_.dtype, std::move(shape)).get();
  if (axis == 0 && !backwards) {
    write_part(whole, 0, 0, count_, bytes_.get());
    return with_own_characters(std::move(whole));
  }
  for (size_t index = 0; bytes_ && index < count_; ++index) {
    write_part(whole, axis, backwards ? count_ - 1 - index : index, 1,
               bytes_.get() + (index * (whole.byte_size() / count_)));
  }
  return with_own_characters(std::move(whole));
}

}  // namespace tenon
