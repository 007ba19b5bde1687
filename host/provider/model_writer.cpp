#include "model_writer.hpp"

#include <algorithm>
#include <climits>
#include <tenon/kit/onnx_proto.hpp>
#include <tenon/result.hpp>
#include <unordered_set>

namespace tenon::provider {
namespace {

using namespace kit::detail;

[[noreturn]] void unsupported(std::string why) {
  throw Exception({ErrorCode::Unsupported, std::move(why)});
}

bool is_tensor(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  return type != nullptr && type.GetONNXType() == ONNX_TYPE_TENSOR;
}

Proto tensor_message(const Ort::ConstValue& value, const std::string& name) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = static_cast<plugin::DType>(info.GetElementType());
  const std::vector<int64_t> shape = info.GetShape();
  Proto message = tensor_header(name, dtype, shape);
  if (dtype == plugin::DType::String) {
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      message.text(kStrings, value.GetStringTensorElement(i));
    }
  } else if (const size_t size = value.GetTensorSizeInBytes(); size > INT_MAX) {
    unsupported("a weight is larger than 2 GiB");
  } else if (size > 0) {
    message.text(kRawData, {static_cast<const char*>(value.GetTensorRawData()), size});
  }
  return message;
}

Proto initializer_message(const Ort::ConstValueInfo& constant) {
  Ort::ConstValue value;
  Ort::ThrowOnError(constant.GetInitializer(value));
  return tensor_message(value, constant.GetName());
}

// Only a tensor gets its type, which is all that the border needs.
Proto value_message(const Ort::ConstValueInfo& value) {
  if (!is_tensor(value)) return value_info(value.GetName(), plugin::DType::Undefined, std::nullopt);
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  std::optional<std::vector<OnnxDim>> dims;
  if (info.HasShape()) {
    std::ranges::transform(info.GetShape(), info.GetSymbolicDimensions(),
                           std::back_inserter(dims.emplace()),
                           [](int64_t size, const char* symbol) { return OnnxDim{size, symbol}; });
  }
  return value_info(value.GetName(), static_cast<plugin::DType>(info.GetElementType()), dims);
}

template <class T>
std::vector<T> items_of(const Ort::ConstOpAttr& attribute, bool is_list) {
  std::vector<T> items(1);
  Ort::ThrowOnError(is_list ? attribute.GetValueArray(items) : attribute.GetValue(items[0]));
  return items;
}

Proto node_message(const Ort::ConstNode& node);

// What a body reads of the graphs around it, it finds by name.
Proto body_message(const Ort::ConstGraph& body) {
  Proto message;
  for (const Ort::ConstNode& node : body.GetNodes()) message.message(kNode, node_message(node));
  for (const Ort::ConstValueInfo& constant : body.GetInitializers()) {
    if (!constant.IsFromOuterScope()) message.message(kInitializer, initializer_message(constant));
  }
  for (const auto& input : body.GetInputs()) message.message(kInput, value_message(input));
  for (const auto& output : body.GetOutputs()) message.message(kOutput, value_message(output));
  return message;
}

Proto attribute_message(const Ort::ConstNode& node, const Ort::ConstOpAttr& attribute) {
  // Each field's number is one more than that of its type.
  enum { kName = 1, kFloat, kInt, kText, kTensor, kBody, kFloats, kInts, kTexts, kType = 20 };
  Proto message;
  message.text(kName, attribute.GetName());
  const auto field = [&](int number) {
    message.number(kType, number - 1);
    return number;
  };
  const OrtOpAttrType type = attribute.GetType();
  if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    const int tag = field(type == ORT_OP_ATTR_FLOAT ? kFloat : kFloats);
    for (const float item : items_of<float>(attribute, tag == kFloats)) message.real(tag, item);
  } else if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    const int tag = field(type == ORT_OP_ATTR_INT ? kInt : kInts);
    for (const int64_t item : items_of<int64_t>(attribute, tag == kInts)) message.number(tag, item);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    const int tag = field(type == ORT_OP_ATTR_STRING ? kText : kTexts);
    for (const std::string& item : items_of<std::string>(attribute, tag == kTexts)) {
      message.text(tag, item);
    }
  } else if (type == ORT_OP_ATTR_TENSOR) {
    Ort::Value tensor;
    Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
    message.message(field(kTensor), tensor_message(tensor.GetConst(), ""));
  } else if (type == ORT_OP_ATTR_GRAPH) {
    for (const Ort::AttrNameSubgraph& body : node.GetSubgraphs()) {
      if (body.attr_name != attribute.GetName()) continue;
      message.message(field(kBody), body_message(body.sub_graph));
    }
  } else {
    unsupported("its attribute " + attribute.GetName() + " is of a kind that cannot be read");
  }
  return message;
}

Proto node_message(const Ort::ConstNode& node) {
  const auto name_of = [](const Ort::ConstValueInfo& value) {
    return value == nullptr ? std::string() : value.GetName();
  };
  Proto message;
  for (const auto& input : node.GetInputs()) message.text(kNodeInput, name_of(input));
  for (const auto& output : node.GetOutputs()) message.text(kNodeOutput, name_of(output));
  message.text(kNodeName, node.GetName());
  message.text(kOp, node.GetOperatorType());
  message.text(kNodeDomain, node.GetDomain());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    message.message(kAttribute, attribute_message(node, attribute));
  }
  return message;
}

class ExcerptWriter {
 public:
  explicit ExcerptWriter(std::span<const Ort::ConstNode> nodes) {
    for (const Ort::ConstNode& node : nodes) members_.insert(node.GetId());
    for (const Ort::ConstNode& node : nodes) add(node);
  }

  const Proto& graph() const { return graph_; }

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

  void append(GraphField field, const Proto& message) {
    constexpr size_t kLargestGraph = INT_MAX - (1 << 16);
    if (graph_.bytes.size() + message.bytes.size() > kLargestGraph)
      unsupported("it is larger than 2 GiB");
    graph_.message(field, message);
  }

  std::unordered_set<size_t> members_;
  std::unordered_set<std::string> known_;
  Proto graph_;
};

}  // namespace

std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

std::string model_of(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes) {
  Proto model;
  model.number(kIrVersion, graph.GetOnnxIRVersion());
  for (const Ort::OperatorSet& opset : graph.GetOperatorSets()) {
    model.message(kOpset, opset_id(opset.domain, opset.version));
  }
  return std::move(model.message(kGraph, ExcerptWriter(nodes).graph()).bytes);
}

}  // namespace tenon::provider
