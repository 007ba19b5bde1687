// Immutable tensors: weights, and what was folded from them.
#pragma once

#include <tenon/tensor.hpp>

#include "base/bytes.hpp"

namespace tenon {

struct Constant {
  /// Equal ids mean equal type, shape and bytes. The id is a hash of those, or of how the constant
  /// was folded, or of its place in a loaded file. So the same weight, loaded or folded again, is
  /// still found in the constant store.
  uint64_t id = 0;
  DType dtype = DType::Undefined;
  Shape shape;
  /// Aligned to the element.
  SharedBytes bytes;

  template <class T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  Tensor tensor() const { return Tensor::view(dtype, shape, bytes.data(), bytes.owner).get(); }
};

using ConstantPtr = std::shared_ptr<const Constant>;

/// Up to this size a constant's id comes from its contents.
inline constexpr size_t kSmallConstantBytes = 1024;

/// `bytes` must be as many as the shape holds; they are copied only if misaligned. `large_id`, if
/// not 0, is the id to use unless the constant is small. Without one, a large constant that the
/// process holds already is returned again.
ConstantPtr make_constant(DType dtype, Shape shape, SharedBytes bytes, uint64_t large_id = 0);

template <class T>
ConstantPtr make_constant(Shape shape, const std::vector<T>& elements) {
  return make_constant(dtype_of<T>, std::move(shape),
                       copy_bytes(elements.data(), elements.size() * sizeof(T)));
}

}  // namespace tenon
