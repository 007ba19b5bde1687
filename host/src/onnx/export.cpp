#include "onnx/export.hpp"

#include <algorithm>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "base/text.hpp"
#include "onnx/tensor_proto.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {
namespace {

using protozero::pbf_writer;
using Names = std::vector<std::string>;

// Messages are built as strings: a nested pbf_writer drops an empty one, such as a scalar's shape.
std::string encode_constant(const Constant& constant, std::string_view name) {
  return encode_tensor(constant.dtype, constant.shape, constant.bytes.text(), name);
}

std::string encode_shape(const Value& value) {
  std::string message;
  for (size_t axis = 0; axis < value.shape->size(); ++axis) {
    std::string dim;
    if (const int64_t size = (*value.shape)[axis]; size != kUnknownDim) {
      pbf_writer(dim).add_int64(DimensionField::Value, size);
    } else if (axis < value.dim_names.size() && !value.dim_names[axis].empty()) {
      pbf_writer(dim).add_string(DimensionField::Name, value.dim_names[axis]);
    }
    pbf_writer(message).add_message(ShapeField::Dimension, dim);
  }
  return message;
}

std::string wrapped(uint32_t tag, const std::string& inner) {
  std::string message;
  pbf_writer(message).add_message(tag, inner);
  return message;
}

std::string encode_type(const Value& value) {
  const ContentType& content = value.content;
  if (content.optional) {
    Value held = value;
    held.content.optional = false;
    return wrapped(TypeField::Optional, wrapped(HolderTypeField::Element, encode_type(held)));
  }
  if (value.dtype == DType::Sequence) {
    const Value item{.dtype = content.key == DType::Undefined ? content.element : DType::Map,
                     .content = content};
    return wrapped(TypeField::Sequence, wrapped(HolderTypeField::Element, encode_type(item)));
  }
  std::string fields;
  if (value.dtype == DType::Map) {
    pbf_writer(fields).add_int32(MapTypeField::Key, static_cast<int32_t>(content.key));
    return wrapped(TypeField::Map,
                   fields + wrapped(MapTypeField::Value, encode_type({.dtype = content.element})));
  }
  pbf_writer(fields).add_int32(TensorTypeField::Element, static_cast<int32_t>(value.dtype));
  if (value.shape) fields += wrapped(TensorTypeField::Shape, encode_shape(value));
  return wrapped(TypeField::Tensor, fields);
}

std::string encode_value(const Value& value, const std::string& name) {
  std::string message;
  pbf_writer(message).add_string(ValueField::Name, name);
  if (value.dtype != DType::Undefined) message += wrapped(ValueField::Type, encode_type(value));
  return message;
}

class Exporter {
 public:
  std::string model(const Graph& graph, int64_t opset) {
    constexpr int64_t kIrOfOpset27 = 13;
    std::string message;
    pbf_writer writer(message);
    writer.add_int64(ModelField::IrVersion, kIrOfOpset27);
    writer.add_string(ModelField::Producer, "tenon");
    writer.add_message(ModelField::Graph, encode_graph(graph, {}));
    opsets_[""] = opset;
    for (const auto& [domain, version] : opsets_) {
      std::string entry;
      pbf_writer(entry).add_string(OpsetField::Domain, domain);
      pbf_writer(entry).add_int64(OpsetField::Version, version);
      writer.add_message(ModelField::Opset, entry);
    }
    return message;
  }

 private:
  // A body's last inputs take the names of what it captured, as ONNX's scoping has it.
  Names name_values(const Graph& graph, const Names& captured) {
    Names names(graph.values.size());
    for (size_t i = 0; i < captured.size(); ++i) {
      names[graph.inputs[graph.inputs.size() - captured.size() + i]] = captured[i];
    }
    const auto claim = [&](ValueId id) {
      const std::string& wanted = graph.value(id).name;
      if (names[id].empty() && !wanted.empty() && taken_.insert(wanted).second) names[id] = wanted;
    };
    std::ranges::for_each(graph.inputs, claim);
    std::ranges::for_each(graph.outputs, claim);
    for (size_t id = 0; id < names.size(); ++id) claim(static_cast<ValueId>(id));
    for (std::string& name : names) {
      while (name.empty()) {
        std::string fresh = formatted("unnamed_{}", serial_++);
        if (taken_.insert(fresh).second) name = std::move(fresh);
      }
    }
    return names;
  }

  std::string encode_attribute(const Attribute& attribute, const Names& captured) {
    using Field = AttributeField;
    std::string message;
    pbf_writer writer(message);
    writer.add_string(Field::Name, attribute.name);
    const bool is_list = attribute.type >= AttributeType::Floats;
    for (const float real : attribute.floats)
      writer.add_float(is_list ? Field::Floats : Field::Float, real);
    for (const int64_t number : attribute.ints)
      writer.add_int64(is_list ? Field::Ints : Field::Int, number);
    for (const std::string& text : attribute.strings) {
      writer.add_string(is_list ? Field::Strings : Field::String, text);
    }
    if (attribute.tensor) writer.add_message(Field::Tensor, encode_constant(*attribute.tensor, ""));
    if (attribute.graph) writer.add_message(Field::Graph, encode_graph(*attribute.graph, captured));
    writer.add_int32(Field::Type, static_cast<int32_t>(attribute.type));
    return message;
  }

  std::string encode_node(const Node& node, const Names& names) {
    const auto name_of = [&](ValueId id) { return id == kNone ? std::string() : names[id]; };
    std::string message;
    pbf_writer writer(message);
    const size_t own = node.inputs.size() - node.get_int(kCaptured);
    Names captured;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i < own)
        writer.add_string(NodeField::Input, name_of(node.inputs[i]));
      else
        captured.push_back(name_of(node.inputs[i]));
    }
    for (const ValueId id : node.outputs) writer.add_string(NodeField::Output, name_of(id));
    if (!node.name.empty()) writer.add_string(NodeField::Name, node.name);
    writer.add_string(NodeField::Op, node.op);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.name == kCaptured) continue;
      writer.add_message(NodeField::Attribute, encode_attribute(attribute, captured));
    }
    if (!node.domain.empty()) {
      writer.add_string(NodeField::Domain, node.domain);
      opsets_[node.domain] = node.version;
    }
    return message;
  }

  std::string encode_graph(const Graph& graph, const Names& captured) {
    const Names names = name_values(graph, captured);
    std::string message;
    pbf_writer writer(message);
    const auto describe = [&](uint32_t field, ValueId id) {
      writer.add_message(field, encode_value(graph.value(id), names[id]));
    };
    std::unordered_set<ValueId> read(graph.outputs.begin(), graph.outputs.end());
    const std::unordered_set<ValueId> outputs = read;
    for (const Node& node : graph.nodes) {
      writer.add_message(GraphField::Node, encode_node(node, names));
      read.insert(node.inputs.begin(), node.inputs.end());
    }
    writer.add_string(GraphField::Name, "graph");
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      if (!graph.value(id).constant || !read.contains(id)) continue;
      writer.add_message(GraphField::Initializer,
                         encode_constant(*graph.value(id).constant, names[id]));
    }
    for (size_t i = 0; i + captured.size() < graph.inputs.size(); ++i) {
      describe(GraphField::Input, graph.inputs[i]);
    }
    for (const ValueId id : graph.outputs) describe(GraphField::Output, id);
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.outputs) {
        if (id == kNone || graph.value(id).dtype == DType::Undefined || outputs.contains(id))
          continue;
        describe(GraphField::ValueInfo, id);
      }
    }
    return message;
  }

  std::unordered_set<std::string> taken_;
  size_t serial_ = 0;
  std::map<std::string, int64_t> opsets_;
};

}  // namespace
}  // namespace tenon::onnx

namespace tenon {

std::string export_onnx(const Graph& graph, int64_t opset) {
  return onnx::Exporter().model(graph, opset);
}

}  // namespace tenon
