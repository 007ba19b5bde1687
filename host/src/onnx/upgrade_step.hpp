// What a rule that upgrades an operator works with.
#pragma once

#include <utility>

#include "base/error.hpp"
#include "graph/graph.hpp"

namespace tenon::onnx {

/// One node on its way to kOpset. A rule changes it, and may add nodes before and after it.
struct Upgrade {
  Graph& graph;
  Node node;
  /// Nodes that read its outputs.
  std::vector<Node> after = {};

  Node helper(std::string op, std::vector<ValueId> inputs, ValueId output,
              std::vector<Attribute> attributes) const {
    return {.name = formatted("{}/{}", node.name, op),
            .op = std::move(op),
            .inputs = std::move(inputs),
            .outputs = {output},
            .attributes = std::move(attributes),
            .origins = node.origins};
  }

  ValueId fresh() { return graph.add_value({}); }

  ValueId before(std::string op, std::vector<ValueId> inputs,
                 std::vector<Attribute> attributes = {}) {
    const ValueId output = fresh();
    graph.nodes.push_back(helper(std::move(op), std::move(inputs), output, std::move(attributes)));
    return output;
  }

  /// Passes output `index` through `op`, with `other` as its second input.
  void then(size_t index, std::string op, ValueId other, std::vector<Attribute> attributes = {}) {
    if (node.output(index) == kNone) return;
    const ValueId result = std::exchange(node.outputs[index], fresh());
    after.push_back(
        helper(std::move(op), {node.outputs[index], other}, result, std::move(attributes)));
  }

  void become(std::string op, std::vector<ValueId> inputs) {
    node.op = std::move(op);
    node.inputs = std::move(inputs);
    node.attributes.clear();
  }

  ValueId required_input(size_t index) const {
    if (node.input(index) == kNone) {
      raise(ErrorCode::InvalidModel, "{}: input {} is required", node.label(), index);
    }
    return node.inputs[index];
  }

  void set_input(size_t index, ValueId id) {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNone);
    node.inputs[index] = id;
  }

  template <class T>
  ValueId list(const std::vector<T>& values) {
    return graph.add_constant(make_constant({std::ssize(values)}, values));
  }
  template <class T>
  ValueId scalar(T value) {
    return graph.add_constant(make_constant<T>({}, {value}));
  }
  /// A scalar of the first input's type, which only planning knows.
  ValueId scalar_like_input(float value) {
    return before("CastLike", {scalar(value), required_input(0)});
  }

  /// Removes the attribute.
  std::optional<Attribute> take(std::string_view name, AttributeType type) {
    const Attribute* found = node.find(name);
    if (found == nullptr) return std::nullopt;
    if (found->type != type) {
      raise(ErrorCode::InvalidModel, "{}: attribute {} has the wrong type", node.label(),
            in_quotes(name));
    }
    Attribute taken = *found;
    node.erase(name);
    return taken;
  }

  Attribute take_required(std::string_view name, AttributeType type) {
    std::optional<Attribute> taken = take(name, type);
    if (!taken) {
      raise(ErrorCode::InvalidModel, "{}: attribute {} is required in this opset", node.label(),
            in_quotes(name));
    }
    return std::move(*taken);
  }

  void move_ints(std::string_view name, size_t index) {
    set_input(index, list(take_required(name, AttributeType::Ints).ints));
  }
  /// An empty list means what an absent one does.
  void move_optional_ints(std::string_view name, size_t index) {
    const auto taken = take(name, AttributeType::Ints);
    if (taken && !taken->ints.empty()) set_input(index, list(taken->ints));
  }
  void move_optional_float(std::string_view name, size_t index) {
    if (const auto taken = take(name, AttributeType::Float))
      set_input(index, scalar_like_input(taken->floats[0]));
  }
};

/// Spells out an experimental operator that ONNX has since removed. Does nothing to any other.
void replace_retired(Upgrade& u, int64_t opset);

}  // namespace tenon::onnx
