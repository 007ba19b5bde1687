#include "graph/builder.hpp"

#include <algorithm>

#include "graph/literals.hpp"
#include "graph/operators.hpp"

namespace tenon {
namespace {

// A small constant that expands into a huge one is cheaper to expand in each run than to keep.
bool is_worth_folding(const Graph& graph, const Node& node, Evaluator& evaluator) {
  constexpr size_t kFreeBytes = size_t{16} << 20U;
  constexpr size_t kGrowth = 8;
  size_t allowed = kFreeBytes;
  for (const ValueId id : node.inputs) {
    if (id == kNone) continue;
    if (!graph.value(id).constant) return false;
    allowed += kGrowth * graph.value(id).constant->bytes.size();
  }
  if (!is_foldable(node)) return false;
  size_t total = 0;
  for (const ValueId id : node.outputs) {
    if (id == kNone || !graph.value(id).is_static()) continue;
    const Result<size_t> size = byte_size(graph.value(id).dtype, *graph.value(id).shape);
    if (!size || *size > allowed) return false;
    total += *size;
  }
  return evaluator.has_room_for(total);
}

}  // namespace

void GraphBuilder::add(Node node) {
  infer(graph_, node);
  if (std::ranges::all_of(node.outputs,
                          [&](ValueId id) { return id == kNone || graph_.value(id).constant; })) {
    return;
  }
  if (is_worth_folding(graph_, node, evaluator_) && fold(node)) return;
  graph_.nodes.push_back(std::move(node));
}

ValueId GraphBuilder::emit(const Node& origin, std::string op, std::vector<ValueId> inputs,
                           std::vector<Attribute> attributes, ValueId output) {
  emit_many(origin, std::move(op), std::move(inputs), std::move(attributes), {&output, 1});
  return output;
}

void GraphBuilder::emit_many(const Node& origin, std::string op, std::vector<ValueId> inputs,
                             std::vector<Attribute> attributes, std::span<ValueId> outputs) {
  Node node{.name = origin.name + "/" + op,
            .op = std::move(op),
            .inputs = std::move(inputs),
            .attributes = std::move(attributes),
            .origins = origin.origins};
  for (ValueId& output : outputs) {
    if (output == kNone) output = graph_.add_value({.name = node.name});
    node.outputs.push_back(output);
  }
  normalise(node);
  add(std::move(node));
}

ValueId GraphBuilder::ints(const std::vector<int64_t>& values) {
  return graph_.add_constant(make_ints(values));
}

ValueId GraphBuilder::scalar(DType dtype, double value) {
  return graph_.add_constant(make_scalar(dtype, value));
}

bool GraphBuilder::fold(const Node& node) {
  const auto constants = evaluator_.evaluate(graph_, node);
  if (constants.empty()) return decompose(*this, node);
  const bool per_shape = std::ranges::any_of(
      node.inputs, [&](ValueId id) { return id != kNone && graph_.value(id).per_shape; });
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kNone) continue;
    Value& value = graph_.value(node.outputs[i]);
    value.set_constant(constants[i]);
    value.per_shape = per_shape;
  }
  return true;
}

}  // namespace tenon
