#include "model_writer.hpp"

#include <algorithm>
#include <climits>
#include <protozero/pbf_writer.hpp>
#include <tenon/result.hpp>
#include <unordered_set>

namespace tenon::provider {
namespace {

using protozero::pbf_writer;

// Field numbers are onnx.proto's. Messages are strings, as a nested writer drops an empty one.
enum GraphField { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13 };

[[noreturn]] void unsupported(std::string why) {
  throw Exception({ErrorCode::Unsupported, std::move(why)});
}

std::string wrapped(uint32_t field, const std::string& inner) {
  std::string message;
  pbf_writer(message).add_message(field, inner);
  return message;
}

bool is_tensor(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  return type != nullptr && type.GetONNXType() == ONNX_TYPE_TENSOR;
}

std::string tensor_message(const Ort::ConstValue& value, const std::string& name) {
  enum { kDims = 1, kType = 2, kStrings = 6, kName = 8, kRawData = 9 };
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  std::string message;
  pbf_writer writer(message);
  for (const int64_t dim : info.GetShape()) writer.add_int64(kDims, dim);
  writer.add_int32(kType, info.GetElementType());
  writer.add_string(kName, name);
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      writer.add_string(kStrings, value.GetStringTensorElement(i));
    }
  } else if (const size_t size = value.GetTensorSizeInBytes(); size > INT_MAX) {
    unsupported("a weight is larger than 2 GiB");
  } else if (size > 0) {
    writer.add_bytes(kRawData, static_cast<const char*>(value.GetTensorRawData()), size);
  }
  return message;
}

std::string initializer_message(const Ort::ConstValueInfo& constant) {
  Ort::ConstValue value;
  Ort::ThrowOnError(constant.GetInitializer(value));
  return tensor_message(value, constant.GetName());
}

// Only a tensor gets its type, which is all that the border needs.
std::string value_message(const Ort::ConstValueInfo& value) {
  enum {
    kName = 1,
    kType = 2,
    kTensor = 1,
    kElement = 1,
    kShape = 2,
    kDim = 1,
    kSize = 1,
    kSymbol
  };
  std::string message;
  pbf_writer(message).add_string(kName, value.GetName());
  if (!is_tensor(value)) return message;
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  std::string type;
  pbf_writer(type).add_int32(kElement, info.GetElementType());
  if (info.HasShape()) {
    const std::vector<int64_t> sizes = info.GetShape();
    const std::vector<const char*> symbols = info.GetSymbolicDimensions();
    std::string shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      std::string dim;
      if (sizes[axis] >= 0) {
        pbf_writer(dim).add_int64(kSize, sizes[axis]);
      } else if (*symbols[axis] != '\0') {
        pbf_writer(dim).add_string(kSymbol, symbols[axis]);
      }
      shape += wrapped(kDim, dim);
    }
    type += wrapped(kShape, shape);
  }
  return message + wrapped(kType, wrapped(kTensor, type));
}

template <class T>
std::vector<T> items_of(const Ort::ConstOpAttr& attribute, bool is_list) {
  std::vector<T> items(1);
  Ort::ThrowOnError(is_list ? attribute.GetValueArray(items) : attribute.GetValue(items[0]));
  return items;
}

std::string node_message(const Ort::ConstNode& node);

// What a body reads of the graphs around it, it finds by name.
std::string body_message(const Ort::ConstGraph& body) {
  std::string message;
  pbf_writer writer(message);
  for (const Ort::ConstNode& node : body.GetNodes()) writer.add_message(kNode, node_message(node));
  for (const Ort::ConstValueInfo& constant : body.GetInitializers()) {
    if (!constant.IsFromOuterScope())
      writer.add_message(kInitializer, initializer_message(constant));
  }
  for (const auto& input : body.GetInputs()) writer.add_message(kInput, value_message(input));
  for (const auto& output : body.GetOutputs()) writer.add_message(kOutput, value_message(output));
  return message;
}

std::string attribute_message(const Ort::ConstNode& node, const Ort::ConstOpAttr& attribute) {
  // Each field's number is one more than that of its type.
  enum { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kType = 20 };
  std::string message;
  pbf_writer writer(message);
  writer.add_string(kName, attribute.GetName());
  const auto field = [&](int number) {
    writer.add_int32(kType, number - 1);
    return number;
  };
  const OrtOpAttrType type = attribute.GetType();
  if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    const int tag = field(type == ORT_OP_ATTR_FLOAT ? kFloat : kFloats);
    for (const float item : items_of<float>(attribute, tag == kFloats)) writer.add_float(tag, item);
  } else if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    const int tag = field(type == ORT_OP_ATTR_INT ? kInt : kInts);
    for (const int64_t item : items_of<int64_t>(attribute, tag == kInts))
      writer.add_int64(tag, item);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    const int tag = field(type == ORT_OP_ATTR_STRING ? kString : kStrings);
    for (const std::string& item : items_of<std::string>(attribute, tag == kStrings)) {
      writer.add_string(tag, item);
    }
  } else if (type == ORT_OP_ATTR_TENSOR) {
    Ort::Value tensor;
    Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
    writer.add_message(field(kTensor), tensor_message(tensor.GetConst(), ""));
  } else if (type == ORT_OP_ATTR_GRAPH) {
    for (const Ort::AttrNameSubgraph& body : node.GetSubgraphs()) {
      if (body.attr_name != attribute.GetName()) continue;
      writer.add_message(field(kGraph), body_message(body.sub_graph));
    }
  } else {
    unsupported("its attribute " + attribute.GetName() + " is of a kind that cannot be read");
  }
  return message;
}

std::string node_message(const Ort::ConstNode& node) {
  enum { kNodeInput = 1, kNodeOutput, kName, kOp, kAttribute, kDomain = 7 };
  const auto name_of = [](const Ort::ConstValueInfo& value) {
    return value == nullptr ? std::string() : value.GetName();
  };
  std::string message;
  pbf_writer writer(message);
  for (const auto& input : node.GetInputs()) writer.add_string(kNodeInput, name_of(input));
  for (const auto& output : node.GetOutputs()) writer.add_string(kNodeOutput, name_of(output));
  writer.add_string(kName, node.GetName());
  writer.add_string(kOp, node.GetOperatorType());
  writer.add_string(kDomain, node.GetDomain());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    writer.add_message(kAttribute, attribute_message(node, attribute));
  }
  return message;
}

class ExcerptWriter {
 public:
  explicit ExcerptWriter(std::span<const Ort::ConstNode> nodes) {
    for (const Ort::ConstNode& node : nodes) members_.insert(node.GetId());
    for (const Ort::ConstNode& node : nodes) add(node);
  }

  const std::string& graph() const { return graph_; }

 private:
  void add(const Ort::ConstNode& node) {
    for (const Ort::ConstValueInfo& input : values_read_by(node)) {
      if (!known_.insert(input.GetName()).second) continue;
      if (input.IsConstantInitializer()) {
        append(kInitializer, initializer_message(input));
      } else {
        add_port(kInput, input);
      }
    }
    append(kNode, node_message(node));
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output == nullptr) continue;
      known_.insert(output.GetName());
      if (leaves(output)) {
        add_port(kOutput, output);
      } else if (!node.GetDomain().empty() && is_tensor(output)) {
        append(kValueInfo, value_message(output));  // Tenon may have no shape rule for it
      }
    }
  }

  bool leaves(const Ort::ConstValueInfo& value) const {
    return value.IsGraphOutput() || std::ranges::any_of(value.GetConsumers(), [&](const auto& use) {
             return !members_.contains(use.node.GetId());
           });
  }

  void add_port(GraphField field, const Ort::ConstValueInfo& value) {
    if (!is_tensor(value)) unsupported("a provider can take and give only tensors");
    append(field, value_message(value));
  }

  void append(GraphField field, const std::string& message) {
    constexpr size_t kLargestGraph = INT_MAX - (1 << 16);
    if (graph_.size() + message.size() > kLargestGraph) unsupported("it is larger than 2 GiB");
    pbf_writer(graph_).add_message(field, message);
  }

  std::unordered_set<size_t> members_;
  std::unordered_set<std::string> known_;
  std::string graph_;
};

}  // namespace

std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

std::string model_of(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes) {
  enum { kIrVersion = 1, kGraph = 7, kOpset = 8, kDomain = 1, kVersion = 2 };
  std::string model;
  pbf_writer writer(model);
  writer.add_int64(kIrVersion, graph.GetOnnxIRVersion());
  for (const Ort::OperatorSet& opset : graph.GetOperatorSets()) {
    std::string entry;
    pbf_writer(entry).add_string(kDomain, opset.domain);
    pbf_writer(entry).add_int64(kVersion, opset.version);
    writer.add_message(kOpset, entry);
  }
  writer.add_message(kGraph, ExcerptWriter(nodes).graph());
  return model;
}

}  // namespace tenon::provider
