#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "graph/rewrites.hpp"

namespace tenon {
namespace {

Status fold_and_bypass(Graph& graph, Evaluator* evaluator) {
  graph.remove_dead_nodes();
  std::vector<ValueId> same(graph.values.size());
  std::iota(same.begin(), same.end(), 0);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& id : node.inputs) id = id == kNone ? kNone : same[id];
    const auto is_constant = [&](ValueId id) { return id == kNone || graph.value(id).constant; };
    if (node.is("Identity") && node.output(0) != kNone) {
      same[node.outputs[0]] = node.inputs[0];
    } else if (evaluator != nullptr && is_foldable(node) &&
               std::ranges::all_of(node.inputs, is_constant)) {
      TENON_TRY(GraphBuilder(graph, *evaluator).add(std::move(node)));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  for (ValueId& id : graph.outputs) id = same[id];
  graph.remove_dead_nodes();
  return {};
}

}  // namespace

Status simplify(Graph& graph, Evaluator& evaluator) { return fold_and_bypass(graph, &evaluator); }

Status simplify_specialised(Graph& graph, Evaluator& /*evaluator*/) {
  return fold_and_bypass(graph, nullptr);
}

}  // namespace tenon
