// The small vocabulary that every kernel shares.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <tenon/plugin/graph.hpp>
#include <tenon/plugin/options.hpp>
#include <utility>

namespace tenon::portable {

using plugin::accept;
using plugin::decline;
using plugin::DType;
using plugin::Node;
using plugin::Options;
using plugin::Shape;
using plugin::Value;
using plugin::Verdict;

/// Ends the run over data that a kernel cannot use. The region adds the node's name.
[[noreturn]] void reject(const std::string& cause);

inline constexpr int kMaxRank = 32;

/// One number for each axis, kept off the heap.
class Dims {
 public:
  Dims() = default;
  Dims(int count, int64_t value) {
    for (int i = 0; i < count; ++i) push_back(value);
  }
  Dims(std::initializer_list<int64_t> items) : Dims(Shape(items.begin(), items.size())) {}
  Dims(Shape items) {
    for (const int64_t item : items) push_back(item);
  }
  // These copy only the items in use, which are seldom more than four.
  Dims(const Dims& other) : size_(other.size_) {
    std::copy_n(other.begin(), size_, items_.begin());
  }
  Dims& operator=(const Dims& other) {
    size_ = other.size_;
    for (int i = 0; i < size_; ++i) items_[i] = other[i];
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t i) { return items_[i]; }
  int64_t operator[](int64_t i) const { return items_[i]; }
  int64_t& back() { return items_[size_ - 1]; }
  int64_t back() const { return items_[size_ - 1]; }
  const int64_t* begin() const { return items_.data(); }
  const int64_t* end() const { return items_.data() + size_; }
  void push_back(int64_t value) {
    if (size_ == static_cast<int>(items_.size())) reject("it has too many axes");
    items_[size_++] = value;
  }
  operator Shape() const { return {items_.data(), static_cast<size_t>(size_)}; }

 private:
  // Tile splits each axis in two.
  std::array<int64_t, 2 * kMaxRank> items_;
  int size_ = 0;
};

/// Axes [first, last) of a shape, or up to its end.
inline Shape axes_of(Shape shape, size_t first, size_t last = SIZE_MAX) {
  last = std::min(last, shape.size());
  return first < last ? Shape(shape.data() + first, last - first) : Shape();
}
int64_t product(Shape shape, size_t first = 0, size_t last = SIZE_MAX);
/// For the sizes of temporaries, which the host has not vouched for. Overflow is std::bad_alloc.
int64_t checked_product(Shape factors);
inline int64_t size_of(Value value) { return product(value.shape()); }
inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

Dims dense_strides(Shape shape);
/// The strides that read `shape` as if it had been broadcast to `rank` axes.
Dims broadcast_strides(Shape shape, size_t rank);
int64_t offset_of(const Dims& index, const Dims& strides);
Dims unravel(int64_t position, Shape shape);
/// Steps to the next index in row-major order. False after the last, with the index back at zero.
bool next_index(Dims& index, Shape shape);

[[noreturn]] void reject_index(int64_t index, int64_t size);
/// An index from data into an axis of `size` elements; a negative one counts from the back.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) reject_index(index, size);
  return index < 0 ? index + size : index;
}

void check_sequence_length(int64_t length, int64_t steps);

/// A shape seen as [outer, length, inner] around one axis.
struct Around {
  Around(Shape shape, int64_t axis)
      : outer(product(shape, 0, axis)), length(shape[axis]), inner(product(shape, axis + 1)) {}

  int64_t lines() const { return outer * inner; }
  /// Where a line along the axis starts. Its elements are `inner` apart.
  int64_t start(int64_t line) const { return line / inner * length * inner + line % inner; }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// A borrowed callable: unlike std::function it never allocates, and costs little to compile.
template <class Signature>
class FunctionRef;

template <class R, class... Args>
class FunctionRef<R(Args...)> {
 public:
  template <class F>
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* self, Args... args) -> R {
          return (*static_cast<const F*>(self))(args...);
        }) {}

  R operator()(Args... args) const { return invoke_(callable_, args...); }

 private:
  const void* callable_;
  R (*invoke_)(const void*, Args...);
};

}  // namespace tenon::portable
