// The inputs and outputs of a run.
#pragma once

#include <memory>
#include <span>
#include <tenon/dtype.hpp>
#include <tenon/result.hpp>
#include <vector>

namespace tenon {

using Shape = std::vector<int64_t>;

/// Dense and row-major. Copies share the elements.
class TENON_API Tensor {
 public:
  Tensor() = default;

  /// Uninitialised memory of its own, aligned to 64 bytes.
  static Result<Tensor> allocate(DType dtype, Shape shape);
  /// The caller's memory, aligned to the element. It must outlive the tensor unless `owner` holds
  /// it. Tenon writes to it only when it is given as an output.
  static Result<Tensor> view(DType dtype, Shape shape, const void* data,
                             std::shared_ptr<const void> owner = {});
  /// A copy of `size` bytes, which must be as many as the shape holds.
  static Result<Tensor> copy(DType dtype, Shape shape, const void* data, size_t size);
  template <class T>
  static Result<Tensor> copy(Shape shape, const std::vector<T>& elements) {
    return copy(dtype_of<T>, std::move(shape), elements.data(), elements.size() * sizeof(T));
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  size_t size() const;
  size_t byte_size() const { return byte_size_; }
  const void* data() const { return data_; }
  void* data() { return data_; }
  /// What keeps the elements alive; null for a bare view.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// Empty if T is not the element type.
  template <class T>
  std::span<const T> elements() const {
    return {static_cast<const T*>(data_), dtype_of<T> == dtype_ ? size() : 0};
  }
  template <class T>
  std::span<T> elements() {
    return {static_cast<T*>(data_), dtype_of<T> == dtype_ ? size() : 0};
  }

 private:
  DType dtype_ = DType::Undefined;
  Shape shape_;
  void* data_ = nullptr;
  size_t byte_size_ = 0;
  std::shared_ptr<const void> owner_;
};

}  // namespace tenon
