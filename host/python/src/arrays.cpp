#include "arrays.hpp"

#include <algorithm>
#include <array>

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeRow {
  DType dtype;
  Code code;
  bool in_numpy = true;
};

constexpr std::array<TypeRow, 13> kTypes = {{
    {DType::Float32, Code::Float},
    {DType::Int64, Code::Int},
    {DType::Int32, Code::Int},
    {DType::Bool, Code::Bool},
    {DType::Float16, Code::Float},
    {DType::Float64, Code::Float},
    {DType::UInt8, Code::UInt},
    {DType::Int8, Code::Int},
    {DType::UInt16, Code::UInt},
    {DType::Int16, Code::Int},
    {DType::UInt32, Code::UInt},
    {DType::UInt64, Code::UInt},
    {DType::BFloat16, Code::Bfloat, false},
}};

nb::dlpack::dtype dlpack_type(const TypeRow& row) {
  return {static_cast<uint8_t>(row.code), static_cast<uint8_t>(dtype_bits(row.dtype)), 1};
}

nb::object array_function(const char* name) {
  return nb::module_::import_("tenon._arrays").attr(name);
}

nb::object share_with_numpy(Tensor tensor, const std::vector<size_t>& shape, const TypeRow& type) {
  static std::max_align_t no_elements;
  void* data = tensor.data() == nullptr ? &no_elements : tensor.data();
  auto held = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(held.release(), [](void* kept) noexcept {
    std::default_delete<Tensor>()(static_cast<Tensor*>(kept));
  });
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dlpack_type(type))
      .cast();
}

}  // namespace

template <class Array>
std::optional<Tensor> BorrowedArrays::borrow(nb::handle value) {
  Array array;
  if (!nb::try_cast(value, array, /*convert=*/false) || !array.is_valid()) return {};
  const auto type = std::ranges::find(kTypes, array.dtype(), dlpack_type);
  if (type == kTypes.end()) return {};
  if (reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() != 0) return {};
  Result<Tensor> tensor = Tensor::view(
      type->dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data());
  if (!tensor) raise_error(tensor.error());
  held_.emplace_back(array);
  return std::move(tensor).get();
}

std::optional<Tensor> BorrowedArrays::view(nb::handle value) {
  return borrow<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(value);
}

Tensor BorrowedArrays::convert(nb::handle value, const std::string& name, DType expected) {
  const nb::object made =
      array_function("to_dense")(value, to_str(name), to_str(dtype_name(expected)));
  const std::optional<Tensor> dense = view(made[0]);
  if (!dense) raise_error({ErrorCode::InvalidArgument, "input \"" + name + "\" cannot be read"});
  if (made[1].is_none()) return *dense;
  // A type that NumPy itself lacks arrives as packed bytes, with ONNX's number for it.
  Shape shape;
  for (const nb::handle size : nb::object(made[2])) shape.push_back(nb::cast<int64_t>(size));
  Result<Tensor> tensor =
      Tensor::view(static_cast<DType>(nb::cast<int32_t>(made[1])), std::move(shape), dense->data());
  if (!tensor) raise_error(tensor.error());
  return std::move(tensor).get();
}

Tensor BorrowedArrays::output(nb::handle value, size_t index) {
  if (auto tensor = borrow<nb::ndarray<nb::c_contig, nb::device::cpu>>(value)) return *tensor;
  raise_error({ErrorCode::InvalidArgument,
               "out[" + std::to_string(index) +
                   "] must be a writable, C-contiguous and aligned CPU array, or None"});
}

nb::object to_numpy(Tensor tensor) {
  const auto type = std::ranges::find(kTypes, tensor.dtype(), &TypeRow::dtype);
  if (type != kTypes.end() && type->in_numpy) {
    const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
    return share_with_numpy(std::move(tensor), shape, *type);
  }
  nb::list shape;
  for (const int64_t size : tensor.shape()) shape.append(size);
  const nb::object bytes =
      share_with_numpy(tensor, {tensor.byte_size()}, {DType::UInt8, Code::UInt});
  return array_function("from_packed")(bytes, static_cast<int32_t>(tensor.dtype()), shape);
}

}  // namespace tenon::python
