#include "onnx/messages.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {
namespace {

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

void decode_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() == OpsetField::Domain)
      domain = canonical_domain(fields.bytes());
    else if (fields.tag() == OpsetField::Version)
      version = fields.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

NodeMessage decode_node(std::string_view bytes) {
  NodeMessage node;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case NodeField::Input:
        node.inputs.push_back(fields.bytes());
        break;
      case NodeField::Output:
        node.outputs.push_back(fields.bytes());
        break;
      case NodeField::Name:
        node.name = fields.bytes();
        break;
      case NodeField::Op:
        node.op = fields.bytes();
        break;
      case NodeField::Attribute:
        node.attributes.push_back(fields.bytes());
        break;
      case NodeField::Domain:
        node.domain = canonical_domain(fields.bytes());
        break;
      case NodeField::Overload:
        node.overload = fields.bytes();
        break;
      default:
        break;
    }
  }
  if (node.op.empty()) {
    raise(ErrorCode::InvalidModel, "node {} names no operator", in_quotes(node.name));
  }
  return node;
}

FunctionMessage decode_function(std::string_view bytes) {
  FunctionMessage function;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case FunctionField::Name:
        function.name = fields.bytes();
        break;
      case FunctionField::Input:
        function.inputs.push_back(fields.bytes());
        break;
      case FunctionField::Output:
        function.outputs.push_back(fields.bytes());
        break;
      case FunctionField::Node:
        function.nodes.push_back(decode_node(fields.bytes()));
        break;
      case FunctionField::Opset:
        decode_opset(fields.bytes(), function.opsets);
        break;
      case FunctionField::Domain:
        function.domain = canonical_domain(fields.bytes());
        break;
      case FunctionField::Overload:
        function.overload = fields.bytes();
        break;
      case FunctionField::DefaultAttribute: {
        const std::string_view attribute = fields.bytes();
        function.defaults[decode_attribute(attribute).attribute.name] = attribute;
        break;
      }
      default:
        break;
    }
  }
  return function;
}

void decode_shape(std::string_view bytes, ValueMessage& message) {
  Value& value = message.declared;
  message.denotations.clear();
  value.shape.emplace();
  value.dim_names.clear();
  for (Fields dims(bytes); dims.next();) {
    if (dims.tag() != ShapeField::Dimension) continue;
    int64_t& size = value.shape->emplace_back(kUnknownDim);
    std::string& name = value.dim_names.emplace_back();
    std::string& denotation = message.denotations.emplace_back();
    for (Fields fields(dims.bytes()); fields.next();) {
      // Some exporters write -1 for a dynamic dimension.
      if (fields.tag() == DimensionField::Value)
        size = std::max(fields.integer(), kUnknownDim);
      else if (fields.tag() == DimensionField::Name)
        name = fields.bytes();
      else if (fields.tag() == DimensionField::Denotation)
        denotation = fields.bytes();
    }
  }
  if (std::ranges::all_of(message.denotations, &std::string::empty)) message.denotations.clear();
  if (std::ranges::all_of(value.dim_names, &std::string::empty)) value.dim_names.clear();
}

void decode_tensor_type(std::string_view bytes, ValueMessage& value) {
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() == TensorTypeField::Shape) {
      decode_shape(fields.bytes(), value);
    } else if (fields.tag() == TensorTypeField::Element) {
      const int64_t number = fields.integer();
      value.refused_type = refused_element_type(number);
      if (value.refused_type.empty()) value.declared.dtype = static_cast<DType>(number);
    }
  }
}

void decode_type(std::string_view bytes, ValueMessage& value, int depth);

ValueMessage decode_held_type(std::string_view bytes, uint32_t tag, int depth) {
  ValueMessage held;
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() == tag) decode_type(fields.bytes(), held, depth + 1);
  }
  return held;
}

void decode_sequence_type(std::string_view bytes, ValueMessage& value, int depth) {
  const ValueMessage item = decode_held_type(bytes, HolderTypeField::Element, depth);
  const Value& held = item.declared;
  value.refused_type = item.refused_type;
  if (held.dtype == DType::Sequence) value.refused_type = "sequence of sequences";
  if (held.content.optional) value.refused_type = "sequence of optionals";
  value.declared = {.dtype = DType::Sequence, .shape = Shape()};
  value.declared.content = held.dtype == DType::Map ? held.content : ContentType{held.dtype};
}

void decode_map_type(std::string_view bytes, ValueMessage& value, int depth) {
  const ValueMessage item = decode_held_type(bytes, MapTypeField::Value, depth);
  value.refused_type = item.refused_type;
  if (is_container(item.declared.dtype)) value.refused_type = "map of containers";
  value.declared = {.dtype = DType::Map, .shape = Shape()};
  value.declared.content = {.element = item.declared.dtype, .key = DType::Int64};
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() != MapTypeField::Key) continue;
    const int64_t key = fields.integer();
    if (key == static_cast<int64_t>(DType::String)) {
      value.declared.content.key = DType::String;
    } else if (key != static_cast<int64_t>(DType::Int64)) {
      value.refused_type = "map whose keys are neither int64 nor string";
    }
  }
}

void decode_type(std::string_view bytes, ValueMessage& value, int depth) {
  constexpr int kDeepest = 3;  // the tensor in an optional sequence of maps
  if (depth > kDeepest) {
    value.refused_type = "nested container";
    return;
  }
  for (Fields fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case TypeField::Tensor:
        decode_tensor_type(fields.bytes(), value);
        break;
      case TypeField::Sequence:
        decode_sequence_type(fields.bytes(), value, depth);
        break;
      case TypeField::Map:
        decode_map_type(fields.bytes(), value, depth);
        break;
      case TypeField::Optional: {
        const std::string_view name = value.name;
        value = decode_held_type(fields.bytes(), HolderTypeField::Element, depth);
        value.name = name;
        value.declared.content.optional = true;
        break;
      }
      case TypeField::Opaque:
        value.refused_type = "opaque";
        break;
      case TypeField::Sparse:
        value.refused_type = "sparse tensor";
        break;
      default:
        break;
    }
  }
}

// The earliest files give no type, and one written as proto3 leaves out a value of zero.
void settle_type(Attribute& attribute, std::optional<int64_t> stated) {
  constexpr int64_t kSparseTensor = 11;
  if (stated && *stated != 0) {
    attribute.type =
        *stated == kSparseTensor ? AttributeType::Tensor : static_cast<AttributeType>(*stated);
  }
  const auto keep = [&](auto& list, AttributeType one, AttributeType many) {
    if (attribute.type != many) list.resize(attribute.type == one ? 1 : 0);
  };
  keep(attribute.ints, AttributeType::Int, AttributeType::Ints);
  keep(attribute.floats, AttributeType::Float, AttributeType::Floats);
  keep(attribute.strings, AttributeType::String, AttributeType::Strings);
}

}  // namespace

AttributeMessage decode_attribute(std::string_view bytes) {
  AttributeMessage message;
  Attribute& attribute = message.attribute;
  std::optional<int64_t> stated;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case AttributeField::Name:
        attribute.name = fields.bytes();
        break;
      case AttributeField::Type:
        stated = fields.integer();
        break;
      case AttributeField::Reference:
        message.reference = fields.bytes();
        break;
      case AttributeField::Float:
        attribute.type = AttributeType::Float;
        attribute.floats = {fields.real()};
        break;
      case AttributeField::Int:
        attribute.type = AttributeType::Int;
        attribute.ints = {fields.integer()};
        break;
      case AttributeField::String:
        attribute.type = AttributeType::String;
        attribute.strings = {std::string(fields.bytes())};
        break;
      case AttributeField::Tensor:
        attribute.type = AttributeType::Tensor;
        message.tensor = fields.bytes();
        break;
      case AttributeField::SparseTensor:
        attribute.type = AttributeType::Tensor;
        message.sparse_tensor = fields.bytes();
        break;
      case AttributeField::Graph:
        attribute.type = AttributeType::Graph;
        message.graph = fields.bytes();
        break;
      case AttributeField::Floats:
        attribute.type = AttributeType::Floats;
        fields.append_reals(attribute.floats);
        break;
      case AttributeField::Ints:
        attribute.type = AttributeType::Ints;
        fields.append_integers(attribute.ints);
        break;
      case AttributeField::Strings:
        attribute.type = AttributeType::Strings;
        attribute.strings.emplace_back(fields.bytes());
        break;
      default:
        break;
    }
  }
  settle_type(attribute, stated);
  return message;
}

ValueMessage decode_value(std::string_view bytes) {
  ValueMessage value;
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() == ValueField::Name)
      value.name = fields.bytes();
    else if (fields.tag() == ValueField::Type)
      decode_type(fields.bytes(), value, 0);
  }
  value.declared.name = value.name;
  return value;
}

GraphMessage decode_graph(std::string_view bytes) {
  GraphMessage graph;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case GraphField::Name:
        graph.name = fields.bytes();
        break;
      case GraphField::Description:
        graph.description = fields.bytes();
        break;
      case GraphField::Node:
        graph.nodes.push_back(decode_node(fields.bytes()));
        break;
      case GraphField::Initializer:
        graph.initializers.push_back(fields.bytes());
        break;
      case GraphField::SparseInitializer:
        graph.sparse_initializers.push_back(fields.bytes());
        break;
      case GraphField::Input:
        graph.inputs.push_back(fields.bytes());
        break;
      case GraphField::Output:
        graph.outputs.push_back(fields.bytes());
        break;
      case GraphField::ValueInfo:
        graph.value_infos.push_back(fields.bytes());
        break;
      default:
        break;
    }
  }
  return graph;
}

ModelMessage decode_model(std::string_view bytes) {
  ModelMessage model;
  Views opsets;
  Views functions;
  Views properties;
  // Nothing inside a field is decoded here, so running out of bytes means that the file does.
  try {
    for (Fields fields(bytes); fields.next();) {
      if (const uint64_t missing = fields.missing_bytes(); missing > 0) {
        raise_truncated(formatted("at least {} more", counted(missing, "byte")), bytes.size());
      }
      switch (fields.tag()) {
        case ModelField::IrVersion:
          model.ir_version = fields.integer();
          break;
        case ModelField::Producer:
          model.producer = fields.bytes();  // throws for a tensor's file, where it is a number
          break;
        case ModelField::ProducerVersion:
          model.metadata.producer_version = fields.bytes();
          break;
        case ModelField::Domain:
          model.metadata.domain = fields.bytes();
          break;
        case ModelField::Version:
          model.metadata.version = fields.integer();
          break;
        case ModelField::Description:
          model.metadata.description = fields.bytes();
          break;
        case ModelField::Property:
          properties.push_back(fields.bytes());
          break;
        case ModelField::Graph:
          model.graph = fields.bytes();
          break;
        case ModelField::Opset:
          opsets.push_back(fields.bytes());
          break;
        case ModelField::Function:
          functions.push_back(fields.bytes());
          break;
        default:
          break;
      }
    }
  } catch (const protozero::end_of_buffer_exception&) {
    raise_truncated("the rest of a field", bytes.size());
  }
  if (model.graph.data() == nullptr) raise_truncated("a graph", bytes.size());
  for (const std::string_view opset : opsets) decode_opset(opset, model.opsets);
  constexpr int64_t kFirstIrWithOpsets = 3;
  if (model.opsets.empty() && model.ir_version > 0 && model.ir_version < kFirstIrWithOpsets) {
    model.opsets[""] = 1;
  }
  if (model.opsets.empty()) raise_truncated("its opset version", bytes.size());
  for (const std::string_view function : functions) {
    model.functions.push_back(decode_function(function));
  }
  model.metadata.producer_name = model.producer;
  for (const std::string_view property : properties) {
    const auto [key, value] = decode_entry(property);
    model.metadata.custom[std::string(key)] = value;
  }
  return model;
}

std::pair<std::string_view, std::string_view> decode_entry(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> entry;
  for (Fields fields(bytes); fields.next();) {
    if (fields.tag() == EntryField::Key)
      entry.first = fields.bytes();
    else if (fields.tag() == EntryField::Value)
      entry.second = fields.bytes();
  }
  return entry;
}

void raise_truncated(std::string_view expected, size_t file_size) {
  raise(ErrorCode::InvalidModel,
        "the ONNX model is truncated: it ends after {}, where {} should follow; copy or download "
        "it again",
        counted(file_size, "byte"), expected);
}

std::string refused_element_type(int64_t number) {
  switch (number) {
    case static_cast<int64_t>(DType::Undefined):
    case static_cast<int64_t>(DType::String):
      return "";
    case 14:
      return "complex64";
    case 15:
      return "complex128";
    case 27:
      return "float6e2m3";
    case 28:
      return "float6e3m2";
    default:
      break;
  }
  const bool known =
      number == static_cast<int32_t>(number) && dtype_bits(static_cast<DType>(number)) != 0;
  return known ? "" : formatted("number {}", number);
}

}  // namespace tenon::onnx
