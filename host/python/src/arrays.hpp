// Arrays to tensors and back, with no copy where the layout allows.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <tenon/tensor.hpp>

#include "calls.hpp"

namespace tenon::python {

/// Keeps the arrays of one call alive, so that its tensors need no GIL to be dropped.
class BorrowedArrays {
 public:
  /// Empty unless `value` is a dense, aligned CPU array of a type that Tenon has.
  std::optional<Tensor> view(nb::handle value);
  /// For whatever view() does not take. A value with no type of its own is given `expected`.
  Tensor convert(nb::handle given, const std::string& name, DType expected,
                 const ContentType& content);
  /// A buffer to write to. Raises if that would take a copy.
  Tensor output(nb::handle value, size_t index);

 private:
  template <class Array>
  std::optional<Tensor> borrow(nb::handle value);
  Tensor convert_tensor(nb::handle value, const std::string& name, DType expected);
  Tensor convert_map(nb::handle value, const std::string& name, const ContentType& content);

  std::vector<nb::ndarray<nb::ro>> held_;
};

/// A NumPy array that shares the tensor's memory. Strings become an array of objects, a sequence a
/// list, a map a dict, and an empty optional None.
nb::object to_python(Tensor tensor);

}  // namespace tenon::python
