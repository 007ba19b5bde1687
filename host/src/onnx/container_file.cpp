// SequenceProto, MapProto and OptionalProto, as ONNX's test data has them.
#include <protozero/exception.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "base/values.hpp"
#include "onnx/tensor_file.hpp"
#include "onnx/wire.hpp"

namespace tenon {
namespace {

using onnx::Fields;
using onnx::HolderField;
using onnx::MapField;

// SequenceProto.DataType and OptionalProto.DataType.
enum HeldKind : int32_t { kHoldsNothing = 0, kHoldsTensor = 1, kHoldsSequence = 3, kHoldsMap = 4 };

Tensor tensor_in(std::string_view message) {
  return parse_tensor_proto({std::as_bytes(std::span(message)), nullptr}).get();
}

// A map's values are a sequence of tensors of one element each.
Tensor list_of_scalars(std::string_view message, DType declared) {
  std::vector<Tensor> scalars;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() == HolderField::Tensors) scalars.push_back(tensor_in(fields.bytes()));
  }
  const DType fallback = declared == DType::Undefined ? DType::Float32 : declared;
  const DType dtype = scalars.empty() ? fallback : scalars[0].dtype();
  std::string elements;
  for (const Tensor& scalar : scalars) {
    if (scalar.dtype() != dtype || scalar.size() != 1) {
      raise(ErrorCode::InvalidArgument, "a map's values must be single elements of one type");
    }
    elements.append(static_cast<const char*>(scalar.data()), scalar.byte_size());
  }
  const SharedBytes aligned = copy_bytes(elements.data(), elements.size());
  return Tensor::copy(dtype, {std::ssize(scalars)}, aligned.data(), aligned.size()).get();
}

Tensor map_in(std::string_view message, const ContentType& content) {
  std::vector<int64_t> numbers;
  std::vector<std::string_view> texts;
  std::string_view values;
  bool has_text_keys = false;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() == MapField::KeyType) {
      has_text_keys = fields.integer() == static_cast<int64_t>(DType::String);
    } else if (fields.tag() == MapField::Keys) {
      fields.append_integers(numbers);
    } else if (fields.tag() == MapField::StringKeys) {
      texts.push_back(fields.bytes());
    } else if (fields.tag() == MapField::Values) {
      values = fields.bytes();
    }
  }
  Tensor keys = has_text_keys ? Tensor::strings({std::ssize(texts)}, texts).get()
                              : Tensor::copy({std::ssize(numbers)}, numbers).get();
  return Tensor::map(std::move(keys), list_of_scalars(values, content.element)).get();
}

Tensor sequence_in(std::string_view message, const ContentType& content) {
  std::vector<Tensor> items;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() == HolderField::Tensors) {
      items.push_back(tensor_in(fields.bytes()));
    } else if (fields.tag() == HolderField::Maps) {
      items.push_back(map_in(fields.bytes(), content));
    } else if (fields.tag() == HolderField::Name) {
      fields.bytes();  // throws for a tensor's file, where it is a dimension
    } else if (fields.tag() != HolderField::Kind) {
      raise(ErrorCode::InvalidArgument, "expected a sequence of tensors or of maps");
    }
  }
  const DType declared = content.key == DType::Undefined ? content.element : DType::Map;
  const DType item_dtype = items.empty() ? declared : DType::Undefined;
  return Tensor::sequence(std::move(items), item_dtype).get();
}

Tensor value_in(std::string_view message, DType dtype, const ContentType& content) {
  if (dtype == DType::Sequence) return sequence_in(message, content);
  return dtype == DType::Map ? map_in(message, content) : tensor_in(message);
}

// Nothing if the message is no OptionalProto: the file may then hold the value itself.
std::optional<Tensor> optional_in(std::string_view message, DType dtype,
                                  const ContentType& content) try {
  Tensor held = Tensor::none();
  for (Fields fields(message); fields.next();) {
    const uint32_t tag = fields.tag();
    if (tag == HolderField::Name) {
      fields.bytes();
    } else if (tag == HolderField::Tensors && !is_container(dtype)) {
      held = tensor_in(fields.bytes());
    } else if (tag == HolderField::Sequences) {
      held = sequence_in(fields.bytes(), content);
    } else if (tag == HolderField::Maps && dtype != DType::Sequence) {
      held = map_in(fields.bytes(), content);
    } else if (tag != HolderField::Kind) {
      return std::nullopt;
    }
  }
  return held;
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string encode_map(const Tensor& map, std::string_view name) {
  std::string values;
  protozero::pbf_writer list(values);
  list.add_int32(HolderField::Kind, kHoldsTensor);
  const DType dtype = map.values().dtype();
  const size_t width = byte_size(dtype, {}).get();
  for (size_t at = 0; at < map.values().byte_size(); at += width) {
    const void* element = static_cast<const char*>(map.values().data()) + at;
    list.add_message(HolderField::Tensors,
                     to_tensor_proto(Tensor::view(dtype, {}, element).get(), ""));
  }
  std::string message;
  protozero::pbf_writer writer(message);
  if (!name.empty()) writer.add_string(MapField::Name, name.data(), name.size());
  writer.add_int32(MapField::KeyType, static_cast<int32_t>(map.keys().dtype()));
  for (const int64_t key : map.keys().elements<int64_t>()) writer.add_int64(MapField::Keys, key);
  for (const StringElement& key : map.keys().elements<StringElement>()) {
    writer.add_bytes(MapField::StringKeys, std::string(key.view()));
  }
  writer.add_message(MapField::Values, values);
  return message;
}

// A sequence and an optional have the same fields.
std::string encode_holder(std::span<const Tensor> held, DType dtype, std::string_view name) {
  std::string message;
  protozero::pbf_writer writer(message);
  if (!name.empty()) writer.add_string(HolderField::Name, name.data(), name.size());
  std::pair<HeldKind, uint32_t> kind = {kHoldsTensor, HolderField::Tensors};
  if (dtype == DType::Sequence) kind = {kHoldsSequence, HolderField::Sequences};
  if (dtype == DType::Map) kind = {kHoldsMap, HolderField::Maps};
  writer.add_int32(HolderField::Kind, dtype == DType::EmptyOptional ? kHoldsNothing : kind.first);
  for (const Tensor& each : held) writer.add_message(kind.second, to_value_proto(each, "", false));
  return message;
}

}  // namespace

Result<Tensor> parse_value_proto(const SharedBytes& bytes, DType dtype,
                                 const ContentType& content) {
  try {
    if (content.optional || dtype == DType::EmptyOptional) {
      if (auto held = optional_in(bytes.text(), dtype, content)) return std::move(*held);
    }
    return value_in(bytes.text(), dtype, content);
  } catch (const protozero::exception&) {
    return make_error(ErrorCode::InvalidArgument,
                      "expected a {} (.pb), but the file is truncated or is something else",
                      dtype_name(dtype));
  } catch (const std::exception&) {
    return current_error();
  }
}

std::string to_value_proto(const Tensor& value, std::string_view name, bool as_optional) {
  const DType dtype = value.dtype();
  if (dtype == DType::EmptyOptional) return encode_holder({}, dtype, name);
  if (as_optional) return encode_holder({&value, 1}, dtype, name);
  if (dtype == DType::Sequence) return encode_holder(value.items(), value.item_dtype(), name);
  return dtype == DType::Map ? encode_map(value, name) : to_tensor_proto(value, name);
}

}  // namespace tenon
