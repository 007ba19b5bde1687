#include "plan/routine.hpp"

#include <algorithm>

#include "graph/operators.hpp"

namespace tenon {

Routine::Routine(std::shared_ptr<const Graph> source, bool is_in_a_loop,
                 std::vector<bool> constant_inputs)
    : graph(std::move(source)), in_a_loop(is_in_a_loop), decides_shape(std::move(constant_inputs)) {
  static std::atomic<uint64_t> last_id = 0;
  id = ++last_id;
  std::vector<bool> decides(graph->values.size());
  for (const Node& node : graph->nodes) {
    const uint32_t mask = may_slice_on_host(node) ? 0 : shape_input_mask(node);
    for (size_t slot = 0; slot < std::min<size_t>(node.inputs.size(), 32); ++slot) {
      if (node.inputs[slot] != kNone && ((mask >> slot) & 1U) != 0) {
        decides[node.inputs[slot]] = true;
      }
    }
  }
  decides_shape.resize(graph->inputs.size());
  for (size_t i = 0; i < decides_shape.size(); ++i) {
    if (decides[graph->inputs[i]]) decides_shape[i] = true;
  }
}

bool Routine::needs_contents() const {
  return std::find(decides_shape.begin(), decides_shape.end(), true) != decides_shape.end();
}

// Only of what the routine is given: a cut after each slice of its own values would make a stage of
// every layer.
bool Routine::may_slice_on_host(const Node& node) const {
  if (!in_a_loop || !node.is("Slice") || node.input(0) == kNone) return false;
  return graph->value(node.inputs[0]).constant ||
         std::ranges::count(graph->inputs, node.inputs[0]) > 0;
}

ConstantPtr PlanInput::as_constant() const {
  return make_constant(dtype, {shape.begin(), shape.end()}, copy_bytes(bytes.data(), bytes.size()));
}

}  // namespace tenon
