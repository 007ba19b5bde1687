// A region as an ONNX model.
#pragma once

#include <climits>
#include <tenon/kit/onnx_forms.hpp>
#include <tenon/kit/onnx_proto.hpp>
#include <tenon/kit/shape_family.hpp>

namespace tenon::kit {

/// Where a model keeps its larger constants. Only `Inside` copies them, and is limited to 2 GiB.
enum class OnnxWeights {
  Inside,
  /// External data with no file: hand the runtime OnnxModel::weights by their names.
  ByName,
  /// External data at an address, by a convention that ONNX Runtime began and OpenVINO reads.
  ByAddress,
};

struct OnnxStyle {
  OnnxWeights weights = OnnxWeights::Inside;
  /// Gives Attention's mask a row for each query, where ONNX lets one row serve all.
  bool full_masks = true;
};

/// Its values point into the graph that it was written from.
struct OnnxModel {
  plugin::Graph graph;
  /// A ModelProto.
  std::string bytes = {};
  /// The region's inputs, then the per-shape constants that must be fed.
  std::vector<plugin::Value> inputs = {};
  std::vector<plugin::Value> outputs = {};
  /// The constants that are not in `bytes`.
  std::vector<plugin::Value> weights = {};
};

/// A value's name in the model. The graph's own names may be empty or repeated.
inline std::string onnx_name(plugin::Value value) { return "v" + std::to_string(value.index()); }

namespace detail {

inline std::string model_bytes(const Proto& graph, const std::map<std::string, int64_t>& opsets) {
  const int64_t own = opsets.at("");
  Proto model;
  model.number(kIrVersion, own < 23 ? 10 : std::min<int64_t>(own - 12, 13))
      .text(kProducer, "tenon");
  for (const auto& [domain, version] : opsets) model.message(kOpset, opset_id(domain, version));
  if (graph.bytes.size() > INT_MAX - model.bytes.size() - 16) {
    throw plugin::Failure(plugin::decline("it is past the 2 GiB that an ONNX model can hold"));
  }
  return std::move(model.message(kGraph, graph).bytes);
}

class OnnxWriter {
 public:
  OnnxWriter(plugin::Graph graph, const ShapeFamily& shapes, OnnxStyle style)
      : model_{graph}, shapes_(shapes), style_(style), uses_(graph.values().size()) {}

  /// Nodes come in an order that can run.
  void add(plugin::Node node) {
    if (!has_onnx_form(node)) throw plugin::Failure(plugin::decline("ONNX cannot say it"));
    Proto proto;
    std::vector<std::string> inputs;
    for (const plugin::Value input : node.inputs()) inputs.push_back(input ? onnx_name(input) : "");
    const bool is_spelled = spell_target(node, inputs);
    spell_mask(node, inputs);
    const bool has_sizes = spell_sizes(node, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      proto.text(kNodeInput, inputs[i]);
      if (node.input(i) && !(is_spelled && i == 1)) use(node.input(i)).is_read = true;
    }
    for (const plugin::Value output : node.outputs()) {
      proto.text(kNodeOutput, output ? onnx_name(output) : "");
      if (output) use(output).is_made = true;
    }
    proto.text(kNodeName, std::string(node.name()) + '#' + std::to_string(node.index()));
    proto.text(kOp, node.op()).text(kNodeDomain, node.domain());
    const TenonNode& raw = node.raw();
    for (size_t i = 0; i < raw.attribute_count && !is_spelled; ++i) {
      const auto& each = *TENON_AT(TenonAttribute, raw.attributes, raw.attribute_stride, i);
      if (has_sizes && std::string_view(each.name) == "num_outputs") continue;
      if (!is_left_out_of_onnx(node, each.name)) proto.message(kAttribute, attribute(each));
    }
    graph_.message(kNode, proto);
    opsets_[""] = std::max(opsets_[""], oldest_onnx_opset(node));
    if (!node.domain().empty()) opsets_[std::string(node.domain())] = node.version();
  }

  /// With `is_whole`, the inputs and outputs are the graph's. Otherwise they are what the nodes
  /// read and do not make, and what they make and do not read.
  OnnxModel finish(bool is_whole) && {
    const plugin::Graph graph = model_.graph;
    if (is_whole) {
      for (const plugin::Value value : graph.inputs()) add_port(kInput, value, model_.inputs);
      for (const plugin::Value value : graph.outputs()) add_port(kOutput, value, model_.outputs);
    }
    for (const plugin::Value value : graph.values()) {
      const Use used = use(value);
      if (used.is_port || (!used.is_read && !used.is_made)) continue;
      if (used.is_made && !used.is_read && !is_whole) {
        add_port(kOutput, value, model_.outputs);
      } else if (used.is_made) {
        if (value.dtype() != plugin::DType::Undefined) graph_.message(kValueInfo, info(value));
      } else if (value.is_constant() && !shapes_.varies(value)) {
        graph_.message(kInitializer, initializer(value));
      } else {
        add_port(kInput, value, model_.inputs);
      }
    }
    model_.bytes = model_bytes(graph_.text(kGraphName, "region"), opsets_);
    return std::move(model_);
  }

 private:
  struct Use {
    bool is_read = false;
    bool is_made = false;
    bool is_port = false;
  };

  Use& use(plugin::Value value) { return uses_[static_cast<size_t>(value.index())]; }

  Proto info(plugin::Value value) const {
    if (value.rank() < 0) return value_info(onnx_name(value), value.dtype(), std::nullopt);
    std::vector<OnnxDim> dims;
    for (const int64_t size : shapes_.dims(value)) {
      dims.push_back(
          {size, size < ShapeFamily::kUnknown ? "size" + std::to_string(-size - 1) : ""});
    }
    return value_info(onnx_name(value), value.dtype(), dims);
  }

  void add_port(GraphField field, plugin::Value value, std::vector<plugin::Value>& ports) {
    use(value).is_port = true;
    graph_.message(field, info(value));
    ports.push_back(value);
  }

  // A target that varies is spelled with 0 and -1 where that can say it, since runtimes fuse
  // little around a Reshape whose target is fed.
  bool spell_target(plugin::Node node, std::vector<std::string>& inputs) {
    if (node.op() != "Reshape" || !node.domain().empty() || !shapes_.varies(node.input(1))) {
      return false;
    }
    const std::vector<int64_t>& from = shapes_.dims(node.input(0));
    std::vector<int64_t> target = shapes_.dims(node.output());
    if (std::count(target.begin(), target.end(), 0) > 0) return false;
    for (size_t axis = 0; axis < target.size(); ++axis) {
      if (target[axis] < 0)
        target[axis] = axis < from.size() && from[axis] == target[axis] ? 0 : -1;
    }
    if (std::count(target.begin(), target.end(), -1) > 1) return false;
    inputs[1] = add_list(target);
    return true;
  }

  void spell_mask(plugin::Node node, std::vector<std::string>& inputs) {
    if (!style_.full_masks || node.op() != "Attention" || !node.domain().empty() || !node.input(3))
      return;
    const std::vector<int64_t>& mask = shapes_.dims(node.input(3));
    const int64_t axis = node.input(0).rank() - 2;
    const int64_t queries = shapes_.dims(node.input(0))[static_cast<size_t>(axis)];
    if (mask.size() >= 2 && mask[mask.size() - 2] == queries) return;
    std::string& full = full_mask_names_[{inputs[3], queries}];
    if (full.empty() && queries >= 0)
      full = add_glue("Expand", {inputs[3], add_list({queries, 1})});
    if (full.empty()) {
      const std::string length = add_length(inputs[0], axis);
      full = add_glue("Expand",
                      {inputs[3], add_glue("Pad", {length, add_list({0, 1}), add_list({1})})});
    }
    inputs[3] = full;
  }

  // A runtime may take `num_outputs` to mean equal parts unless it sees the length beforehand.
  bool spell_sizes(plugin::Node node, std::vector<std::string>& inputs) {
    if (node.op() != "Split" || !node.domain().empty() || node.input(1)) return false;
    const int64_t rank = node.input(0).rank();
    if (rank <= 0) return false;
    const int64_t axis = (node.get_int("axis") + rank) % rank;
    if (shapes_.dims(node.input(0))[static_cast<size_t>(axis)] >= 0) return false;
    const size_t parts = node.outputs().size();
    const auto count = static_cast<int64_t>(parts);
    const std::string length = add_length(inputs[0], axis);
    const std::string part =
        add_glue("Div", {add_glue("Add", {length, add_list({count - 1})}), add_list({count})});
    // The last is what the others leave.
    std::vector<int64_t> of_part(parts, 1);
    std::vector<int64_t> of_length(parts, 0);
    of_part.back() = 1 - count;
    of_length.back() = 1;
    inputs = {inputs[0], add_glue("Add", {add_glue("Mul", {part, add_list(of_part)}),
                                          add_glue("Mul", {length, add_list(of_length)})})};
    return true;
  }

  std::string add_length(const std::string& value, int64_t axis) {
    return add_glue("Gather", {add_glue("Shape", {value}), add_list({axis})});
  }

  std::string add_list(const std::vector<int64_t>& items) {
    std::string name = "list" + std::to_string(added_++);
    const auto count = static_cast<int64_t>(items.size());
    const std::string_view bytes(reinterpret_cast<const char*>(items.data()),
                                 items.size() * sizeof(int64_t));
    graph_.message(kInitializer,
                   tensor_header(name, plugin::DType::Int64, {&count, 1}).text(kRawData, bytes));
    return name;
  }

  std::string add_glue(std::string_view op, const std::vector<std::string>& inputs) {
    std::string name = "glue" + std::to_string(added_++);
    Proto proto;
    for (const std::string& input : inputs) proto.text(kNodeInput, input);
    graph_.message(kNode, proto.text(kNodeOutput, name).text(kOp, op));
    return name;
  }

  static Proto tensor(plugin::Value value, const std::string& name) {
    Proto proto = tensor_header(name, value.dtype(), value.shape());
    if (value.dtype() != plugin::DType::String) {
      return proto.text(kRawData, {value.data<char>(), value.byte_size()});
    }
    for (const TenonString& text : plugin::Span(value.data<TenonString>(), value.size())) {
      proto.text(kStrings, {text.data, text.size});
    }
    return proto;
  }

  Proto initializer(plugin::Value value) {
    // A runtime reads small ones, such as axes, while it works out shapes.
    constexpr size_t kLargestInside = 1024;
    if (style_.weights == OnnxWeights::Inside || value.byte_size() <= kLargestInside ||
        value.is_per_shape() || value.dtype() == plugin::DType::String) {
      return tensor(value, onnx_name(value));
    }
    model_.weights.push_back(value);
    const bool by_address = style_.weights == OnnxWeights::ByAddress;
    const uintptr_t offset = by_address ? reinterpret_cast<uintptr_t>(value.data()) : 0;
    Proto proto = tensor_header(onnx_name(value), value.dtype(), value.shape());
    const auto entry = [&](std::string_view key, const std::string& text) {
      proto.message(kExternalData, Proto().text(1, key).text(2, text));
    };
    entry("location", by_address ? "*/_ORT_MEM_ADDR_/*" : onnx_name(value));
    entry("offset", std::to_string(offset));
    entry("length", std::to_string(value.byte_size()));
    return proto.number(kDataLocation, 1);
  }

  static Proto attribute(const TenonAttribute& raw) {
    enum { kName = 1, kTensor = 5, kType = 20 };
    // The field of each type is the one after the type's number.
    const int field = raw.type + 1;
    Proto proto;
    proto.text(kName, raw.name).number(kType, raw.type);
    if (raw.tensor != nullptr) return proto.message(kTensor, tensor({raw.tensor, -1}, ""));
    for (int32_t i = 0; i < raw.count; ++i) {
      if (raw.floats != nullptr) proto.real(field, raw.floats[i]);
      if (raw.ints != nullptr) proto.number(field, raw.ints[i]);
      if (raw.strings != nullptr) proto.text(field, {raw.strings[i], raw.string_sizes[i]});
    }
    return proto;
  }

  OnnxModel model_;
  const ShapeFamily& shapes_;
  OnnxStyle style_;
  std::vector<Use> uses_;
  Proto graph_;
  size_t added_ = 0;
  std::map<std::pair<std::string, int64_t>, std::string> full_mask_names_;
  std::map<std::string, int64_t> opsets_ = {{"", kOldestOnnxOpset}};
};

}  // namespace detail

/// The whole region, for a family of shapes that it fits. Its opset is the oldest that can say it.
inline OnnxModel write_onnx(plugin::Graph graph, const ShapeFamily& shapes, OnnxStyle style = {}) {
  detail::OnnxWriter writer(graph, shapes, style);
  for (const plugin::Node node : graph.nodes()) writer.add(node);
  return std::move(writer).finish(true);
}

/// The same at the graph's own shapes.
inline OnnxModel write_onnx(plugin::Graph graph, OnnxStyle style = {}) {
  return write_onnx(graph, ShapeFamily(graph), style);
}

/// A model of one Relu, with which `is_available` can try a device and its options.
inline std::string trial_onnx_model() {
  using namespace detail;
  const std::vector<OnnxDim> dims = {{1}, {8}};
  Proto graph;
  graph.message(kNode, Proto().text(kNodeInput, "x").text(kNodeOutput, "y").text(kOp, "Relu"));
  graph.message(kInput, value_info("x", plugin::DType::Float32, dims));
  graph.message(kOutput, value_info("y", plugin::DType::Float32, dims));
  return model_bytes(graph.text(kGraphName, "trial"), {{"", kOldestOnnxOpset}});
}

}  // namespace tenon::kit
