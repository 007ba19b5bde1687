#include "tools/reference.hpp"

#include <unordered_map>

#include "runtime/inspection.hpp"

namespace tenon {

Excerpt excerpt_of(const Graph& whole, std::span<const NodeId> nodes,
                   std::span<const ValueId> outputs) {
  Excerpt excerpt;
  Graph& graph = excerpt.graph;
  std::unordered_map<ValueId, ValueId> local = {{kNone, kNone}};
  const auto bring = [&](ValueId id, bool is_read) {
    if (const auto found = local.find(id); found != local.end()) return found->second;
    const ValueId added = graph.add_value(whole.value(id));
    graph.value(added).per_shape = false;
    if (is_read && !graph.value(added).constant) {
      graph.inputs.push_back(added);
      excerpt.sources.push_back(id);
    }
    return local[id] = added;
  };
  for (const NodeId id : nodes) {
    Node& node = graph.nodes.emplace_back(whole.node(id));
    node.origins.clear();
    for (ValueId& input : node.inputs) input = bring(input, true);
    for (ValueId& output : node.outputs) output = bring(output, false);
  }
  for (const ValueId id : outputs) graph.outputs.push_back(local.at(id));
  return excerpt;
}

std::vector<ValueId> outputs_of(const Node& node) {
  std::vector<ValueId> outputs = node.outputs;
  std::erase(outputs, kNone);
  return outputs;
}

Result<Method> load_reference(const Host& host, Graph graph) {
  Model model;
  model.graph = std::move(graph);
  for (const ValueId id : model.graph.outputs) {
    model.declared_outputs.push_back(model.graph.value(id));
  }
  BackendOrder order;
  order.backends = {{std::string(kFallbackId)}};
  order.exclusive = true;
  return load_unplanned(program_of(std::move(model), "reference"), host, kDefaultMethod, {}, order);
}

}  // namespace tenon
