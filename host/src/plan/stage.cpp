#include "plan/stage.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "partition/partition.hpp"

namespace tenon {
namespace {

enum class Known : uint8_t {
  Later,  // made in a later stage
  AtRun,  // made in this stage, with a shape that only the run will tell
  Now,
};

// The inputs that a backend would pack: [1, end).
size_t end_of_weights(const Node& node) {
  if (node.is("MatMul") || node.is("MatMulInteger") || node.is("Gemm")) return 2;
  if (node.is("Conv") || node.is("ConvTranspose") || node.is("ConvInteger")) return 3;
  return node.is("LSTM") || node.is("GRU") || node.is("RNN") ? 4 : 0;
}

class Specialiser {
 public:
  Specialiser(const Routine& routine, Evaluator& evaluator, ShapeRecorder* recorder)
      : routine_(routine),
        source_(*routine.graph),
        recorder_(recorder),
        builder_(graph_, evaluator),
        known_(source_.values.size(), Known::Later) {
    graph_.values = source_.values;
    graph_.inputs = source_.inputs;
    graph_.nodes.reserve(source_.nodes.size());
  }

  void take_input(size_t index, const PlanInput& input) {
    const ValueId id = graph_.inputs[index];
    Value& value = graph_.value(id);
    value.dtype = input.dtype;
    value.shape.emplace(input.shape.begin(), input.shape.end());
    if (routine_.decides_shape[index]) {
      value.set_constant(input.as_constant());
      value.per_shape = true;
    }
    known_[id] = Known::Now;
    if (recorder_ != nullptr) recorder_->add_input(value, id);
  }

  void add(const Node& node) {
    if (!reads_only_known_shapes(node)) return deferred_.push_back(&node);
    if (needs_run_time_contents(node)) {
      if (!routine_.may_slice_on_host(node)) return deferred_.push_back(&node);
      return add_host_slice(node);
    }
    recorder_ != nullptr ? recorder_->add_node(builder_, node) : builder_.add(node);
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      known_[id] = graph_.value(id).is_static() && !runs_on_host(node) ? Known::Now : Known::AtRun;
    }
  }

  Stage finish() && {
    Stage stage;
    if (deferred_.empty()) {
      graph_.outputs = source_.outputs;
    } else if (deferred_.size() == source_.nodes.size()) {
      raise(ErrorCode::InvalidModel, "{} reads a value that nothing makes", deferred_[0]->label());
    } else {
      stage.rest = split_off_deferred();
    }
    stage.graph = std::move(graph_);
    return stage;
  }

 private:
  bool is_computed(ValueId id) const { return id != kNone && !graph_.value(id).constant; }

  bool reads_only_known_shapes(const Node& node) const {
    return std::ranges::none_of(
        node.inputs, [&](ValueId id) { return is_computed(id) && known_[id] != Known::Now; });
  }

  bool needs_run_time_contents(const Node& node) const {
    const uint32_t mask = shape_input_mask(node);
    for (size_t slot = 0; slot < std::min<size_t>(node.inputs.size(), 32); ++slot) {
      if (((mask >> slot) & 1U) != 0 && is_computed(node.inputs[slot])) return true;
    }
    return false;
  }

  void add_host_slice(const Node& node) {
    graph_.nodes.emplace_back(node).set(int_attribute(std::string(kSliceOnHost), 1));
    Value& output = graph_.value(node.outputs[0]);
    output = {.name = output.name};
    known_[node.outputs[0]] = Known::AtRun;
  }

  // The deferred nodes as a graph of their own, with only the values that they touch. What they
  // read of this stage becomes its outputs, per-shape constants included, since the same rest then
  // serves every shape.
  Routine split_off_deferred() {
    Graph rest;
    std::vector<bool> constant_inputs;
    std::vector<ValueId> renamed(source_.values.size(), kNone);
    const auto carry = [&](ValueId& id) {
      if (id == kNone) return;
      if (renamed[id] == kNone) {
        const Value& value = graph_.value(id);
        const bool is_input = value.constant ? value.per_shape : known_[id] != Known::Later;
        renamed[id] =
            rest.add_value(is_input && value.constant ? Value{.name = value.name} : value);
        if (is_input) {
          graph_.outputs.push_back(id);
          rest.inputs.push_back(renamed[id]);
          constant_inputs.push_back(value.constant && value.dtype != DType::String &&
                                    value.constant->bytes.size() <= kSmallConstantBytes);
        }
      }
      id = renamed[id];
    };
    for (const Node* node : deferred_) {
      Node& copy = rest.nodes.emplace_back(*node);
      std::ranges::for_each(copy.inputs, carry);
      std::ranges::for_each(copy.outputs, carry);
    }
    rest.outputs = source_.outputs;
    std::ranges::for_each(rest.outputs, carry);
    return Routine(std::make_shared<const Graph>(std::move(rest)), routine_.in_a_loop,
                   std::move(constant_inputs));
  }

  const Routine& routine_;
  const Graph& source_;
  ShapeRecorder* recorder_;
  Graph graph_;
  GraphBuilder builder_;
  std::vector<Known> known_;
  std::vector<const Node*> deferred_;
};

// Exporters cut a weight up by sizes that they read off an activation, though those never change.
// A backend can pack it only if it is fixed.
void fix_weights(Stage& stage, ShapeRecorder* recorder) {
  for (const Node& node : stage.graph.nodes) {
    for (size_t slot = 1; slot < end_of_weights(node); ++slot) {
      const ValueId id = node.input(slot);
      if (id == kNone || !std::exchange(stage.graph.value(id).per_shape, false)) continue;
      if (recorder != nullptr) stage.fixed_slots.push_back(recorder->fix(id));
    }
  }
}

}  // namespace

Stage specialise(const Routine& routine, std::span<const PlanInput> inputs, Evaluator& evaluator,
                 uint32_t revision, ShapeRecorder* recorder) {
  if (inputs.size() != routine.graph->inputs.size()) {
    raise(ErrorCode::InvalidModel, "its body takes {}, but is given {}",
          counted(routine.graph->inputs.size(), "input"), inputs.size());
  }
  Specialiser specialiser(routine, evaluator, recorder);
  for (size_t i = 0; i < inputs.size(); ++i) specialiser.take_input(i, inputs[i]);
  for (const Node& node : routine.graph->nodes) specialiser.add(node);
  Stage stage = std::move(specialiser).finish();
  simplify_specialised(stage.graph, evaluator, revision, recorder);
  if (revision >= 2 && !routine.placements->weights_vary) fix_weights(stage, recorder);
  return stage;
}

}  // namespace tenon
