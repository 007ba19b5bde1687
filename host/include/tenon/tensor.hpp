// The inputs and outputs of a run.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <tenon/dtype.hpp>
#include <tenon/result.hpp>
#include <vector>

namespace tenon {

using Shape = std::vector<int64_t>;

/// Dense and row-major. Copies share the elements. It also carries the values that are not tensors:
/// sequences and maps, which never change once made, and the empty optional.
class TENON_API Tensor {
 public:
  Tensor() = default;

  /// Uninitialised memory of its own, aligned to 64 bytes. Strings start empty.
  static Result<Tensor> allocate(DType dtype, Shape shape);
  /// The caller's memory, aligned to the element. It must outlive the tensor unless `owner` holds
  /// it. Tenon writes to it only when it is given as an output.
  static Result<Tensor> view(DType dtype, Shape shape, const void* data,
                             std::shared_ptr<const void> owner = {});
  /// A copy of `size` bytes, which must be as many as the shape holds. Given the parts of another
  /// Tensor, it also copies the characters of strings and the contents of a container.
  static Result<Tensor> copy(DType dtype, Shape shape, const void* data, size_t size);
  template <class T>
  static Result<Tensor> copy(Shape shape, const std::vector<T>& elements) {
    return copy(dtype_of<T>, std::move(shape), elements.data(), elements.size() * sizeof(T));
  }

  /// A copy of a range of std::string, std::string_view or C strings.
  template <class Range = std::initializer_list<std::string_view>>
  static Result<Tensor> strings(Shape shape, const Range& texts) {
    std::vector<StringElement> elements;
    elements.reserve(std::size(texts));
    for (const std::string_view text : texts) elements.push_back({text.data(), text.size()});
    return copy(std::move(shape), elements);
  }
  /// Of tensors of one element type, or of maps. `item_dtype` gives an empty one its type. An item
  /// is shared if it has an owner, and else copied.
  static Result<Tensor> sequence(std::vector<Tensor> items, DType item_dtype = DType::Undefined);
  /// From two lists of one length. The keys are int64 or strings.
  static Result<Tensor> map(Tensor keys, Tensor values);
  /// An optional that holds nothing.
  static Tensor none();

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

  /// A sequence's; empty and Undefined for any other value.
  std::span<const Tensor> items() const;
  DType item_dtype() const;
  /// A map's; default-constructed for any other value.
  const Tensor& keys() const;
  const Tensor& values() const;

 private:
  friend struct Containers;
  friend struct DeviceTensors;
  static Tensor copy_container(DType dtype, const void* contents);

  DType dtype_ = DType::Undefined;
  Shape shape_;
  void* data_ = nullptr;
  size_t byte_size_ = 0;
  std::shared_ptr<const void> owner_;
};

}  // namespace tenon
