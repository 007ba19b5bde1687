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

Tensor value_of(Result<Tensor> tensor) {
  if (!tensor) raise_error(tensor.error());
  return std::move(tensor).get();
}

[[noreturn]] void refuse_input(const std::string& name, const char* fault) {
  raise_error({ErrorCode::InvalidArgument, "input \"" + name + "\" " + fault});
}

nb::list list_of_elements(const Tensor& tensor) {
  nb::list list;
  if (tensor.dtype() == DType::String) {
    for (const StringElement& text : tensor.elements<StringElement>()) {
      list.append(to_str(text.view()));
    }
  } else if (tensor.dtype() == DType::Float32) {
    for (const float number : tensor.elements<float>()) list.append(number);
  } else {
    list = nb::borrow<nb::list>(to_python(tensor).attr("tolist")());
  }
  return list;
}

// A classifier gives a map for each row, all with one tensor of keys.
class DictMaker {
 public:
  nb::dict operator()(const Tensor& map) {
    if (map.keys().data() != source_ || map.keys().size() != keys_.size()) {
      source_ = map.keys().data();
      keys_ = list_of_elements(map.keys());
    }
    nb::dict dict;
    size_t index = 0;
    for (const nb::handle value : list_of_elements(map.values())) {
      dict[nb::object(keys_[index++])] = value;
    }
    return dict;
  }

 private:
  const void* source_ = nullptr;
  nb::list keys_;
};

nb::object container_to_python(const Tensor& container) {
  if (container.dtype() == DType::EmptyOptional) return nb::none();
  DictMaker to_dict;
  if (container.dtype() == DType::Map) return to_dict(container);
  nb::list list;
  for (const Tensor& item : container.items()) {
    list.append(item.dtype() == DType::Map ? nb::object(to_dict(item)) : to_python(item));
  }
  return list;
}

}  // namespace

template <class Array>
std::optional<Tensor> BorrowedArrays::borrow(nb::handle value) {
  Array array;
  if (!nb::try_cast(value, array, /*convert=*/false) || !array.is_valid()) return {};
  const auto type = std::ranges::find(kTypes, array.dtype(), dlpack_type);
  if (type == kTypes.end()) return {};
  if (reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() != 0) return {};
  held_.emplace_back(array);
  return value_of(Tensor::view(
      type->dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data()));
}

std::optional<Tensor> BorrowedArrays::view(nb::handle value) {
  return borrow<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(value);
}

Tensor BorrowedArrays::convert_tensor(nb::handle value, const std::string& name, DType expected) {
  const nb::object made =
      array_function("to_dense")(value, to_str(name), to_str(dtype_name(expected)));
  const auto dtype = static_cast<DType>(nb::cast<int32_t>(made[1]));
  Shape shape;
  for (const nb::handle size : nb::object(made[2])) shape.push_back(nb::cast<int64_t>(size));
  if (dtype == DType::String) {
    std::vector<std::string> texts;
    for (const nb::handle text : nb::object(made[0])) texts.push_back(from_str(text));
    return value_of(Tensor::strings(std::move(shape), texts));
  }
  const std::optional<Tensor> dense = view(made[0]);
  if (!dense) refuse_input(name, "cannot be read");
  if (dtype == DType::Undefined) return *dense;
  // A type that NumPy itself lacks arrives as packed bytes, with ONNX's number for it.
  return value_of(Tensor::view(dtype, std::move(shape), dense->data()));
}

Tensor BorrowedArrays::convert_map(nb::handle value, const std::string& name,
                                   const ContentType& content) {
  if (!nb::isinstance<nb::dict>(value)) refuse_input(name, "must be a dict");
  const auto dict = nb::borrow<nb::dict>(value);
  // Copies, since a sequence may hand the map on as an output.
  const auto owned = [&](const nb::list& items, DType dtype) {
    const Tensor made = convert_tensor(items, name, dtype);
    return value_of(Tensor::copy(made.dtype(), made.shape(), made.data(), made.byte_size()));
  };
  return value_of(
      Tensor::map(owned(dict.keys(), content.key), owned(dict.values(), content.element)));
}

Tensor BorrowedArrays::convert(nb::handle given, const std::string& name, DType expected,
                               const ContentType& content) {
  const nb::object value = nb::getattr(given, "_held_value", given);  // an OrtValue's
  if (value.is_none() && content.optional) return Tensor::none();
  if (expected == DType::Map) return convert_map(value, name, content);
  if (expected != DType::Sequence) return convert_tensor(value, name, expected);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    refuse_input(name, "is a sequence, so it must be a list");
  }
  const bool of_maps = content.key != DType::Undefined;
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    items.push_back(of_maps ? convert_map(item, name, content)
                            : convert_tensor(item, name, content.element));
  }
  const DType item_dtype = of_maps ? DType::Map : content.element;
  const DType if_empty = items.empty() ? item_dtype : DType::Undefined;
  return value_of(Tensor::sequence(std::move(items), if_empty));
}

Tensor BorrowedArrays::output(nb::handle value, size_t index) {
  if (auto tensor = borrow<nb::ndarray<nb::c_contig, nb::device::cpu>>(value)) return *tensor;
  raise_error({ErrorCode::InvalidArgument,
               "out[" + std::to_string(index) +
                   "] must be a writable, C-contiguous and aligned CPU array, or None"});
}

nb::object to_python(Tensor tensor) {
  const auto type = std::ranges::find(kTypes, tensor.dtype(), &TypeRow::dtype);
  if (type != kTypes.end() && type->in_numpy) {
    const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
    return share_with_numpy(std::move(tensor), shape, *type);
  }
  if (is_container(tensor.dtype())) return container_to_python(tensor);
  nb::list shape;
  for (const int64_t size : tensor.shape()) shape.append(size);
  if (tensor.dtype() == DType::String) {
    return array_function("from_texts")(list_of_elements(tensor), shape);
  }
  const nb::object bytes =
      share_with_numpy(tensor, {tensor.byte_size()}, {DType::UInt8, Code::UInt});
  return array_function("from_packed")(bytes, static_cast<int32_t>(tensor.dtype()), shape);
}

}  // namespace tenon::python
