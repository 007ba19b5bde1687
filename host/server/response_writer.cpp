#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <tenon/kit/small_floats.hpp>

#include "base/error.hpp"
#include "server/protocol.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

// The shortest text that reads back as the same value. JSON has no number for what is not finite.
template <class T>
void write_number(std::string& json, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      json += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
      return;
    }
  }
  std::array<char, 32> text;
  char* const end = std::to_chars(text.begin(), text.end(), value).ptr;
  json.append(text.begin(), end);
  // Without a point, a client would read an integer.
  const auto is_digit = [](char letter) { return letter != '.' && letter != 'e'; };
  if (std::is_floating_point_v<T> && std::all_of(text.begin(), end, is_digit)) json += ".0";
}

void write_element(std::string& json, const Tensor& tensor, size_t index) {
  const auto at = [&]<class T>(T /*type*/) { return static_cast<const T*>(tensor.data())[index]; };
  switch (tensor.dtype()) {
      // clang-format off
    case DType::Float32: return write_number(json, at(float()));
    case DType::Float64: return write_number(json, at(double()));
    case DType::Float16: return write_number(json, kit::float16_to_float(at(uint16_t())));
    case DType::BFloat16: return write_number(json, kit::bfloat16_to_float(at(uint16_t())));
    case DType::Int8: return write_number<int64_t>(json, at(int8_t()));
    case DType::Int16: return write_number<int64_t>(json, at(int16_t()));
    case DType::Int32: return write_number<int64_t>(json, at(int32_t()));
    case DType::Int64: return write_number(json, at(int64_t()));
    case DType::UInt8: return write_number<uint64_t>(json, at(uint8_t()));
    case DType::UInt16: return write_number<uint64_t>(json, at(uint16_t()));
    case DType::UInt32: return write_number<uint64_t>(json, at(uint32_t()));
    case DType::UInt64: return write_number(json, at(uint64_t()));
    case DType::Bool: json += at(uint8_t()) != 0 ? "true" : "false"; return;
    case DType::String: json += json_string(at(StringElement()).view()); return;
    // clang-format on
    default:
      raise(ErrorCode::Unsupported, "the protocol cannot carry {}", dtype_name(tensor.dtype()));
  }
}

void write_elements(std::string& json, const Tensor& tensor) {
  json += '[';
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    if (i > 0) json += ',';
    write_element(json, tensor, i);
  }
  json += ']';
}

void write_shape(std::string& json, const Shape& shape) {
  write_elements(json, Tensor::view(DType::Int64, {std::ssize(shape)}, shape.data()).get());
}

// A map is an object, and a tensor is as an output is.
std::string json_of_item(const Tensor& item) {
  std::string json = "{";
  if (item.dtype() != DType::Map) {
    json += formatted(R"("datatype":"{}","shape":)", datatype_name(item.dtype()));
    write_shape(json, item.shape());
    write_elements(json += R"(,"data":)", item);
    return json + '}';
  }
  const char* const quote = item.keys().dtype() == DType::String ? "" : "\"";
  for (size_t i = 0; i < item.keys().size(); ++i) {
    if (i > 0) json += ',';
    write_element(json += quote, item.keys(), i);
    write_element(json.append(quote).append(":"), item.values(), i);
  }
  return json + '}';
}

// The protocol has only tensors, so each item of a sequence, or a map, goes as a JSON text.
Tensor as_tensor(const Tensor& value) {
  if (!is_container(value.dtype())) return value;
  std::vector<std::string> texts;
  if (value.dtype() == DType::Map) texts.push_back(json_of_item(value));
  for (const Tensor& item : value.items()) texts.push_back(json_of_item(item));
  return Tensor::strings({std::ssize(texts)}, texts).get();
}

size_t binary_size(const Tensor& tensor) {
  if (tensor.dtype() != DType::String) return tensor.byte_size();
  size_t size = 0;
  for (const StringElement& text : tensor.elements<StringElement>())
    size += sizeof(uint32_t) + text.size;
  return size;
}

void write_bytes(std::string& body, const Tensor& tensor) {
  if (tensor.dtype() != DType::String && tensor.byte_size() > 0) {
    body.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  for (const StringElement& text : tensor.elements<StringElement>()) {
    const auto size = static_cast<uint32_t>(text.size);
    body.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text.view());
  }
}

// A rank that the model does not declare is given as one axis of any size.
Shape declared_shape(const TensorInfo& info) {
  if (!info.shape || is_container(info.dtype)) return {-1};
  Shape shape;
  for (const Dimension& axis : *info.shape) shape.push_back(std::max<int64_t>(axis.size, -1));
  return shape;
}

std::string_view declared_datatype(const TensorInfo& info) {
  const std::string_view name =
      datatype_name(is_container(info.dtype) ? DType::String : info.dtype);
  return name.empty() ? "INVALID" : name;
}

template <class Describe>
std::string inputs_and_outputs(const MethodMeta& meta, const char* ending,
                               const Describe& describe) {
  const auto list = [&](const std::vector<TensorInfo>& infos) {
    std::vector<std::string> items;
    items.reserve(infos.size());
    for (const TensorInfo& info : infos) {
      items.push_back(formatted(R"({{"name":{},{}}})", json_string(info.name), describe(info)));
    }
    return join(items, ",");
  };
  return formatted(R"("input{0}":[{1}],"output{0}":[{2}])", ending, list(meta.inputs()),
                   list(meta.outputs()));
}

}  // namespace

InferResponse write_response(std::string_view model, const MethodMeta& meta,
                             const InferRequest& request, std::span<const Tensor> outputs) {
  InferResponse response;
  std::string& json = response.body;
  json = formatted(R"({{"model_name":{},"model_version":"{}","id":{},"outputs":[)",
                   json_string(model), kModelVersion, json_string(request.id.value_or("")));
  std::vector<Tensor> binary;
  size_t binary_bytes = 0;
  for (const InferRequest::Output& wanted : request.outputs) {
    const std::string& name = meta.outputs()[wanted.index].name;
    if (outputs[wanted.index].dtype() == DType::EmptyOptional) continue;
    const Tensor tensor = as_tensor(outputs[wanted.index]);
    if (datatype_name(tensor.dtype()).empty()) {
      raise(ErrorCode::Unsupported, "output {}: the protocol cannot carry its type, {}",
            in_quotes(name), dtype_name(tensor.dtype()));
    }
    if (json.back() != '[') json += ',';
    json += formatted(R"({{"name":{},"datatype":"{}","shape":)", json_string(name),
                      datatype_name(tensor.dtype()));
    write_shape(json, tensor.shape());
    if (wanted.binary) {
      const size_t size = binary_size(binary.emplace_back(tensor));
      json += formatted(R"(,"parameters":{{"binary_data_size":{}}})", size);
      binary_bytes += size;
    } else {
      write_elements(json += R"(,"data":)", tensor);
    }
    json += '}';
  }
  json += "]}";
  if (!binary.empty()) response.json_length = json.size();
  response.body.reserve(json.size() + binary_bytes);
  for (const Tensor& tensor : binary) write_bytes(response.body, tensor);
  return response;
}

std::string model_metadata(std::string_view model, const MethodMeta& meta) {
  const auto describe = [](const TensorInfo& info) {
    std::string json = formatted(R"("datatype":"{}","shape":)", declared_datatype(info));
    write_shape(json, declared_shape(info));
    return json;
  };
  return formatted(R"({{"name":{},"versions":["{}"],"platform":"onnx_onnxv1",{}}})",
                   json_string(model), kModelVersion, inputs_and_outputs(meta, "s", describe));
}

std::string model_config(std::string_view model, const MethodMeta& meta, int64_t max_batch_size,
                         int64_t max_wait_us) {
  const auto describe = [&](const TensorInfo& info) {
    const std::string_view datatype = declared_datatype(info);
    std::string json =
        formatted(R"("data_type":"TYPE_{}",{}"dims":)", datatype == "BYTES" ? "STRING" : datatype,
                  meta.content_of(info.name).optional ? R"("optional":true,)" : "");
    Shape dims = declared_shape(info);
    if (max_batch_size > 0 && info.shape && !dims.empty()) dims.erase(dims.begin());
    write_shape(json, dims);
    return json;
  };
  const std::string batching =
      max_batch_size == 0
          ? ""
          : formatted(R"(,"dynamic_batching":{{"max_queue_delay_microseconds":{}}})", max_wait_us);
  return formatted(
      R"({{"name":{},"platform":"onnx_onnxv1","backend":"tenon","max_batch_size":{},{}{}}})",
      json_string(model), max_batch_size, inputs_and_outputs(meta, "", describe), batching);
}

}  // namespace tenon::server
