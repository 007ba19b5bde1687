// ONNX messages written field by field, for the files that export_onnx() would never write.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "onnx/import.hpp"
#include "onnx/wire.hpp"
#include "support/fallback_run.hpp"
#include "support/results.hpp"

namespace tenon::test {

using namespace onnx;  // the field numbers
using Strings = std::vector<std::string>;
using Floats = std::vector<float>;
using ::testing::AllOf;
using ::testing::ElementsAre;

/// Encoded fields: a message is their concatenation.
inline std::string number(uint32_t tag, int64_t value) {
  std::string field;
  protozero::pbf_writer(field).add_int64(tag, value);
  return field;
}

inline std::string text(uint32_t tag, const std::string& value) {
  std::string field;
  protozero::pbf_writer(field).add_string(tag, value);
  return field;
}

inline std::string texts(uint32_t tag, const Strings& values) {
  std::string fields;
  for (const std::string& value : values) fields += text(tag, value);
  return fields;
}

template <class T>
std::string raw_bytes(const std::vector<T>& values) {
  return std::string(
      std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
}

/// A TensorProto without its data.
inline std::string tensor_head(const std::string& name, const Shape& shape,
                               DType dtype = DType::Float32) {
  std::string message;
  for (const int64_t dim : shape) message += number(TensorField::Dims, dim);
  return message + number(TensorField::Element, static_cast<int64_t>(dtype)) +
         text(TensorField::Name, name);
}

inline std::string float_tensor(const std::string& name, const Shape& shape, const Floats& values) {
  return tensor_head(name, shape) + text(TensorField::Raw, raw_bytes(values));
}

inline std::string node_proto(const std::string& op, const Strings& inputs, const Strings& outputs,
                              const std::string& rest = "") {
  return texts(NodeField::Input, inputs) + texts(NodeField::Output, outputs) +
         text(NodeField::Op, op) + rest;
}

inline std::string attribute(const std::string& name, const std::string& value) {
  return text(NodeField::Attribute, text(AttributeField::Name, name) + value);
}

/// These are fields of a GraphProto.
inline std::string node(const std::string& op, const Strings& inputs, const Strings& outputs,
                        const std::string& rest = "") {
  return text(GraphField::Node, node_proto(op, inputs, outputs, rest));
}

inline std::string initializer(const std::string& tensor) {
  return text(GraphField::Initializer, tensor);
}

inline std::string typed_input(const std::string& name, const std::string& type) {
  return text(GraphField::Input, text(ValueField::Name, name) + text(ValueField::Type, type));
}

inline std::string input(const std::string& name, const Shape& shape,
                         DType dtype = DType::Float32) {
  std::string dims;
  for (const int64_t dim : shape)
    dims += text(ShapeField::Dimension, number(DimensionField::Value, dim));
  return typed_input(
      name, text(TypeField::Tensor, number(TensorTypeField::Element, static_cast<int64_t>(dtype)) +
                                        text(TensorTypeField::Shape, dims)));
}

inline std::string output(const std::string& name) {
  return text(GraphField::Output, text(ValueField::Name, name));
}

inline std::string model(const std::string& graph, int64_t opset = kOpset,
                         int64_t ir_version = 10) {
  return number(ModelField::IrVersion, ir_version) + text(ModelField::Graph, graph) +
         text(ModelField::Opset, number(OpsetField::Version, opset));
}

inline SharedBytes shared(std::string_view bytes) { return copy_bytes(bytes.data(), bytes.size()); }
inline Result<Model> imported(std::string_view bytes) { return import_onnx(shared(bytes), {}); }
inline std::string refusal_of(const std::string& graph) {
  return failure_of(imported(model(graph)));
}

inline Tensor floats(Shape shape, const Floats& values) {
  return Tensor::copy(std::move(shape), values).get();
}
inline Tensor flag(bool value) { return Tensor::copy(DType::Bool, {}, &value, 1).get(); }

/// The model's first output.
inline Floats answer_of(std::string_view bytes, const std::vector<Tensor>& inputs = {}) {
  return elements_of(run_on_fallback(program_from(bytes), inputs).get().at(0));
}

}  // namespace tenon::test
