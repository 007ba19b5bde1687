// ONNX's messages, decoded one level deep. Every view points into the file.
#pragma once

#include <map>

#include "graph/graph.hpp"

namespace tenon::onnx {

using Views = std::vector<std::string_view>;
/// Versions by domain; ONNX's own is "".
using Opsets = std::map<std::string_view, int64_t>;

struct NodeMessage {
  std::string_view name, op, domain, overload;
  Views inputs, outputs, attributes;
};

struct AttributeMessage {
  /// Complete but for a tensor or a body.
  Attribute attribute;
  std::string_view tensor, sparse_tensor, graph;
  /// In a function: the attribute of the call that this one stands for.
  std::string_view reference;
};

struct ValueMessage {
  std::string_view name;
  /// Its type and shape.
  Value declared;
  /// One for each dimension, or empty if none has one.
  std::vector<std::string> denotations;
  /// "complex64", "sparse tensor" and so on for a type that Tenon lacks, else empty.
  std::string refused_type;
};

struct GraphMessage {
  std::string_view name, description;
  std::vector<NodeMessage> nodes;
  Views initializers, sparse_initializers, inputs, outputs, value_infos;
};

struct FunctionMessage {
  std::string_view name, domain, overload;
  Views inputs, outputs;
  /// AttributeProtos by name.
  std::map<std::string, std::string_view, std::less<>> defaults;
  std::vector<NodeMessage> nodes;
  Opsets opsets;
};

struct ModelMessage {
  int64_t ir_version = 0;
  std::string_view producer;
  std::string_view graph;
  Opsets opsets;
  std::vector<FunctionMessage> functions;
  /// All but what its graph holds.
  ModelMetadata metadata;
};

/// These throw a protozero::exception for bytes that are no such message.
AttributeMessage decode_attribute(std::string_view bytes);
ValueMessage decode_value(std::string_view bytes);
/// A key and its value.
std::pair<std::string_view, std::string_view> decode_entry(std::string_view bytes);
GraphMessage decode_graph(std::string_view bytes);
/// Also raises for a file that was cut short.
ModelMessage decode_model(std::string_view bytes);

[[noreturn]] void raise_truncated(std::string_view expected, size_t file_size);

/// The name of an element type that Tenon lacks; empty for one that it has.
std::string refused_element_type(int64_t number);

}  // namespace tenon::onnx
