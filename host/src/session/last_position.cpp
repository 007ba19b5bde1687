#include "session/last_position.hpp"

#include <algorithm>

#include "graph/caches.hpp"
#include "graph/literals.hpp"
#include "graph/operators.hpp"

namespace tenon {
namespace {

Node* maker_of(Graph& graph, ValueId id) {
  const auto found = std::ranges::find_if(graph.nodes, [&](auto& n) { return n.output(0) == id; });
  return found == graph.nodes.end() ? nullptr : &*found;
}

bool is_weight_matrix(Graph& graph, ValueId id) {
  if (const ConstantPtr& constant = graph.value(id).constant) return constant->shape.size() == 2;
  const Node* node = maker_of(graph, id);
  return node != nullptr && (node->is("DequantizeLinear") || node->is("Transpose")) &&
         is_weight_matrix(graph, node->input(0));
}

/// The one input that differs between positions, if the node treats each of them alike and apart.
ValueId positions_of(const Graph& graph, const Node& node) {
  if (!is_elementwise(node)) return kNone;
  ValueId varying = kNone;
  for (const ValueId id : node.inputs) {
    if (id == kNone) continue;
    const ConstantPtr& constant = graph.value(id).constant;
    if (constant ? constant->shape.size() > 1 : varying != kNone) return kNone;
    if (!constant) varying = id;
  }
  return varying;
}

}  // namespace

void keep_last_position(Graph& graph, size_t output) {
  const std::vector<int32_t> readers = reader_counts(graph);
  ValueId value = graph.outputs[output];
  Node* head = nullptr;
  // Back through a bias, a soft cap or a cast.
  while (true) {
    if (value == kNone || readers[value] != 1) return;
    head = maker_of(graph, value);
    if (head == nullptr) return;
    if (head->op == "MatMulNBits") break;
    if (head->is("MatMul") && is_weight_matrix(graph, head->input(1))) break;
    value = positions_of(graph, *head);
  }
  const std::string name = head->name + "/last_position";
  Node slice{
      .name = name,
      .op = "Slice",
      .inputs = {head->input(0), graph.add_constant(make_ints({-1})),
                 graph.add_constant(make_ints({INT64_MAX})), graph.add_constant(make_ints({1}))},
      .outputs = {graph.add_value({.name = name})},
      .origins = head->origins};
  normalise(slice);
  head->inputs[0] = slice.outputs[0];
  graph.nodes.insert(graph.nodes.begin() + (head - graph.nodes.data()), std::move(slice));
}

}  // namespace tenon
