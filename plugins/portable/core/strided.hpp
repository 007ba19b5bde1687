// Walking and copying tensors through strides, whatever their type.
#pragma once

#include "core/call.hpp"

namespace tenon::portable {

inline constexpr int kMaxOperands = 3;

/// A stretch along the innermost axis. All numbers count elements.
struct Row {
  /// Its row-major position in the walked shape.
  int64_t at;
  int64_t count;
  std::array<int64_t, kMaxOperands> offset;
  std::array<int64_t, kMaxOperands> step;
};

/// Covers `shape` in parallel, in the longest rows that each operand's strides allow.
void for_each_row(const Call& call, Shape shape, std::initializer_list<Dims> strides,
                  FunctionRef<void(const Row&)> body);

void copy_strided(const Call& call, Shape shape, size_t element_bytes, const void* source,
                  const Dims& source_strides, void* target, const Dims& target_strides);
/// Makes a dense tensor of `shape`.
void copy_strided(const Call& call, Shape shape, size_t element_bytes, const void* source,
                  const Dims& source_strides, void* target);
void transpose(const Call& call, Shape shape, Shape order, size_t element_bytes, const void* source,
               void* target);
/// The tensor with its axes in this order: `source` itself if no element moves, else a temporary.
const void* transposed(Call& call, Shape shape, Shape order, size_t element_bytes,
                       const void* source);

/// Writes `count` copies of one element, or zeros if it is null.
void fill_elements(const Call& call, void* target, int64_t count, size_t element_bytes,
                   const void* element);
/// Like memcpy, but safe for the null pointers of empty tensors.
void copy_bytes(void* target, const void* source, size_t bytes);

/// Picks `indices`, which must be in range, along the middle axis of `around`.
void take(const Call& call, const Around& around, Shape indices, size_t element_bytes,
          const void* source, void* target);

/// Calls `body` with a zero of a type that has this size.
template <class Body>
void with_size(size_t element_bytes, const Body& body) {
  if (element_bytes == 1) return body(uint8_t());
  if (element_bytes == 2) return body(uint16_t());
  if (element_bytes == 4) return body(uint32_t());
  if (element_bytes == 8) return body(uint64_t());
  body(TenonString());
}

/// An input broadcast to `shape`: the input itself if it already has as many elements.
template <class T>
const T* read_broadcast(Call& call, size_t i, Shape shape) {
  const T* data = call.read<T>(i);
  if (data == nullptr || size_of(call.in(i)) == product(shape)) return data;
  T* wide = call.temporary<T>(shape);
  copy_strided(call, shape, sizeof(T), data, broadcast_strides(call.in(i).shape(), shape.size()),
               wide);
  return wide;
}

}  // namespace tenon::portable
