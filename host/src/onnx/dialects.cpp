#include "onnx/dialects.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"
#include "graph/ops/table.hpp"
#include "onnx/upgrade_step.hpp"

namespace tenon::onnx {
namespace {

// Exporters write an empty list for "not given". Other empty tensors, such as a cache of no tokens
// or the ids of an empty batch, mean what they say.
void omit_empty_inputs(const Graph& graph, Node& node) {
  const ops::Operator* op = ops::find_operator(node);
  // To a container, an empty tensor is a value like any other.
  if (op == nullptr || op->inputs.empty() || node.op.starts_with("Optional") ||
      node.is("SplitToSequence")) {
    return;
  }
  for (size_t i = 0; i < std::min(node.inputs.size(), op->inputs.size()); ++i) {
    if (!op->inputs[i].optional || op->inputs[i].variadic || node.inputs[i] == kNone) continue;
    const ConstantPtr& constant = graph.value(node.inputs[i]).constant;
    if (!constant || constant->shape != Shape{0}) continue;
    // No axes at all is not the same as Pad's default of every axis.
    if (node.is("Pad") && i == 3) continue;
    // A loop with neither a trip count nor a condition might never end.
    if (node.is("Loop") && node.input(1 - i) == kNone) continue;
    if (node.is("QuantizeLinear") && node.get_int("output_dtype") == 0) {
      node.set(int_attribute("output_dtype", static_cast<int64_t>(constant->dtype)));
    }
    node.inputs[i] = kNone;
  }
  while (!op->inputs.back().variadic && !node.inputs.empty() && node.inputs.back() == kNone) {
    node.inputs.pop_back();
  }
}

// Whether a length may come out fractional, which gives align_corners two readings.
bool has_doubtful_corners(const Graph& graph, const Node& node) {
  if (!node.is("Resize") || node.get_string("coordinate_transformation_mode") != "align_corners" ||
      node.inputs.size() != 3 || node.inputs[0] == kNone || node.find("axes") != nullptr ||
      node.get_int("antialias") != 0) {
    return false;
  }
  const ConstantPtr& scales = graph.value(node.inputs[2]).constant;
  if (!scales || scales->dtype != DType::Float32) return false;
  // Unsound scales stay, for the shape rule to refuse.
  const std::span<const float> factors = scales->elements<float>();
  return factors.size() > 1 && scales->shape.size() == 1 &&
         std::ranges::all_of(factors, [](float x) { return x > 0 && std::isfinite(x); }) &&
         std::ranges::any_of(factors, [](float x) { return x != std::floor(x); });
}

// PyTorch places the samples by the whole length, and sizes can mean nothing else.
void scales_to_sizes(Graph& graph, Node& node) {
  const auto add = [&](const char* op, std::vector<ValueId> inputs, DType to = DType::Undefined) {
    Node& added = graph.nodes.emplace_back(Node{.name = formatted("{}/{}", node.name, op),
                                                .op = op,
                                                .inputs = std::move(inputs),
                                                .outputs = {graph.add_value({})},
                                                .origins = node.origins});
    if (to != DType::Undefined) added.set(int_attribute("to", static_cast<int64_t>(to)));
    return added.outputs[0];
  };
  const ValueId lengths = add("Cast", {add("Shape", {node.inputs[0]})}, DType::Float32);
  const ValueId scales = std::exchange(node.inputs[2], kNone);
  node.inputs.push_back(add("Cast", {add("Mul", {lengths, scales})}, DType::Int64));
  node.erase("keep_aspect_ratio_policy");
}

// ONNX Runtime has copies of operators, or of their types, that ONNX added later.
bool adopt_copy(Graph& graph, Node& node) {
  constexpr auto kCopies = std::to_array<std::string_view>(
      {"DequantizeLinear", "Pad", "QuantizeLinear", "Range", "Unique"});
  if (std::ranges::count(kCopies, node.op) == 0) return false;
  node.domain.clear();
  Upgrade u{graph, std::move(node)};
  if (u.node.is("Pad")) {  // its pads may be a matrix of one row
    u.set_input(1, u.before("Reshape", {u.required_input(1), u.list<int64_t>({-1})}));
  } else if (u.node.is("Range") && u.node.input(2) == kNone) {
    u.set_input(2, u.scalar_like_input(1));
  } else if (u.node.is("Unique") && !u.node.outputs.empty()) {
    u.node.set(int_attribute("sorted", 0));
    u.node.outputs.insert(u.node.outputs.begin() + 1, kNone);  // it gives no first places
  }
  node = std::move(u.node);
  return true;
}

}  // namespace

int64_t standardise(Graph& graph, Node& node, int64_t opset, std::string_view producer) {
  if (node.domain == "com.microsoft" && adopt_copy(graph, node)) opset = kOpset;
  // Older PyTorch and Keras exporters write this for NOTSET.
  if (ops::find_operator(node) != nullptr && node.get_string("auto_pad", "NOTSET").empty()) {
    node.erase("auto_pad");
  }
  omit_empty_inputs(graph, node);
  if (producer == "pytorch" && has_doubtful_corners(graph, node)) scales_to_sizes(graph, node);
  return opset;
}

}  // namespace tenon::onnx
