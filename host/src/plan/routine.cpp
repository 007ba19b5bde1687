#include "plan/routine.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "graph/rewrites.hpp"

namespace tenon {
namespace {

bool is_shape_slot(uint32_t mask, size_t slot) { return slot < 32 && ((mask >> slot) & 1U) != 0; }

enum class Known : uint8_t {
  Later,  // made in a later stage
  AtRun,  // made in this stage, with a shape that only the run will tell
  Now,
};

bool can_specialise(const Graph& graph, const Node& node, const std::vector<Known>& known) {
  const uint32_t mask = shape_input_mask(node);
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const ValueId id = node.inputs[slot];
    if (id == kNone || graph.value(id).constant) continue;
    if (known[id] != Known::Now || is_shape_slot(mask, slot)) return false;
  }
  return true;
}

void bind_input(Value& value, const PlanInput& input, bool decides_shape) {
  value.dtype = input.dtype;
  value.shape.emplace(input.shape.begin(), input.shape.end());
  if (!decides_shape) return;
  value.set_constant(
      make_constant(input.dtype, *value.shape, copy_bytes(input.bytes.data(), input.bytes.size())));
  value.per_shape = true;
}

// The deferred nodes as a graph of their own, with only the values that they touch. What they read
// of the stage becomes the stage's outputs.
Graph split_off(Graph& stage, const Graph& source, std::span<const Node* const> deferred,
                const std::vector<Known>& known) {
  Graph rest;
  std::vector<ValueId> renamed(source.values.size(), kNone);
  const auto carry = [&](ValueId& id) {
    if (id == kNone) return;
    if (renamed[id] == kNone) {
      renamed[id] = rest.add_value(stage.value(id));
      if (!stage.value(id).constant && known[id] != Known::Later) {
        stage.outputs.push_back(id);
        rest.inputs.push_back(renamed[id]);
      }
    }
    id = renamed[id];
  };
  for (const Node* node : deferred) {
    Node& copy = rest.nodes.emplace_back(*node);
    std::ranges::for_each(copy.inputs, carry);
    std::ranges::for_each(copy.outputs, carry);
  }
  rest.outputs = source.outputs;
  std::ranges::for_each(rest.outputs, carry);
  return rest;
}

}  // namespace

Routine::Routine(std::shared_ptr<const Graph> source, Digest identity)
    : graph(std::move(source)), id(identity) {
  std::vector<bool> decides(graph->values.size());
  for (const Node& node : graph->nodes) {
    const uint32_t mask = shape_input_mask(node);
    for (size_t slot = 0; mask != 0 && slot < node.inputs.size(); ++slot) {
      if (node.inputs[slot] != kNone && is_shape_slot(mask, slot))
        decides[node.inputs[slot]] = true;
    }
  }
  for (const ValueId input : graph->inputs) decides_shape.push_back(decides[input]);
}

bool Routine::needs_contents() const {
  return std::find(decides_shape.begin(), decides_shape.end(), true) != decides_shape.end();
}

Result<Stage> specialise(const Routine& routine, std::span<const PlanInput> inputs,
                         Evaluator& evaluator) {
  const Graph& source = *routine.graph;
  if (inputs.size() != source.inputs.size()) {
    return make_error(ErrorCode::InvalidModel, "its body takes {}, but is given {}",
                      counted(source.inputs.size(), "input"), inputs.size());
  }
  Stage stage;
  Graph& graph = stage.graph;
  graph.values = source.values;
  graph.inputs = source.inputs;
  graph.nodes.reserve(source.nodes.size());
  std::vector<Known> known(source.values.size(), Known::Later);
  for (size_t i = 0; i < inputs.size(); ++i) {
    bind_input(graph.value(graph.inputs[i]), inputs[i], routine.decides_shape[i]);
    known[graph.inputs[i]] = Known::Now;
  }

  GraphBuilder builder(graph, evaluator);
  std::vector<const Node*> deferred;
  for (const Node& node : source.nodes) {
    if (!can_specialise(graph, node, known)) {
      deferred.push_back(&node);
      continue;
    }
    TENON_TRY(builder.add(node));
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      known[id] = graph.value(id).is_static() && !is_control_flow(node) ? Known::Now : Known::AtRun;
    }
  }

  if (deferred.empty()) {
    graph.outputs = source.outputs;
  } else if (deferred.size() == source.nodes.size()) {
    return make_error(ErrorCode::InvalidModel, "{} reads a value that nothing makes",
                      deferred[0]->label());
  } else {
    stage.rest = std::make_shared<const Graph>(split_off(graph, source, deferred, known));
  }
  graph.remove_dead_nodes();
  TENON_TRY(simplify_specialised(graph, evaluator));
  return stage;
}

}  // namespace tenon
