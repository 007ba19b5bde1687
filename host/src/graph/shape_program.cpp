#include "graph/shape_program.hpp"

#include <algorithm>

namespace tenon {
namespace {

bool has_no_elements(const Shape& shape) { return std::ranges::count(shape, 0) != 0; }

bool slot_holds(const Slot& slot, const Shape& shape, const ConstantPtr& constant) {
  if (slot.constant == nullptr || constant == nullptr) {
    return slot.constant == constant && slot.shape == shape;
  }
  return slot.constant->id == constant->id;
}

size_t bytes_of_slot(const Slot& slot) {
  return sizeof(slot) + (slot.shape.size() * sizeof(int64_t)) +
         (slot.constant ? slot.constant->bytes.size() : 0);
}

class ShapeProgramRun {
 public:
  ShapeProgramRun(const ShapeProgram& program, Evaluator& evaluator)
      : program_(program), evaluator_(evaluator), slots_(program.slots.size()) {}

  bool take(const ShapeProgram::Input& input, const ShapeProgram::GivenInput& given) {
    const Shape& placed = program_.slots[input.write.slot].shape;
    const Shape& shape = given.value.shape;
    return given.dtype == input.dtype && shape.size() == placed.size() &&
           has_no_elements(shape) == has_no_elements(placed) &&
           write(input.write, shape, given.value.constant);
  }

  bool redo(const ShapeStep& step) {
    const auto is_changed = [&](SlotId slot) { return slots_.changed(slot) != nullptr; };
    if (std::ranges::none_of(step.reads, is_changed)) {
      return std::ranges::none_of(step.writes, is_changed, &ShapeStep::Write::slot);
    }
    load(step);
    effect_.clear();
    step.redo(graph_, step, evaluator_, effect_);
    if (digest_of_effect(graph_, effect_, effect_.wiring, hasher_) != step.effect) return false;
    for (size_t i = 0; i < step.writes.size(); ++i) {
      if (step.writes[i].slot == kNone) continue;
      const Value& result = graph_.value(effect_.results[i]);
      if (!write(step.writes[i], *result.shape, result.constant)) return false;
    }
    return true;
  }

  SlotValues finish() && { return std::move(slots_); }

 private:
  const Slot& now(SlotId slot) const {
    const Slot* changed = slots_.changed(slot);
    return changed != nullptr ? *changed : program_.slots[slot];
  }

  void load(const ShapeStep& step) {
    graph_.nodes.clear();
    graph_.values = step.values;
    for (size_t i = 0; i < step.reads.size(); ++i) {
      if (step.reads[i] == kNone) continue;
      const Slot& slot = now(step.reads[i]);
      graph_.values[i].shape = slot.shape;
      graph_.values[i].constant = slot.constant;
    }
  }

  bool write(ShapeStep::Write to, const Shape& shape, const ConstantPtr& constant) {
    if (slot_holds(now(to.slot), shape, constant)) return true;
    if (to.is_first) slots_.set(to.slot, {shape, constant});
    return to.is_first;
  }

  const ShapeProgram& program_;
  Evaluator& evaluator_;
  SlotValues slots_;
  Graph graph_;
  Effect effect_;
  Hasher hasher_;
};

}  // namespace

void Effect::add(const Node& node) {
  node.hash_operator(operators);
  operators.add(node.inputs.size()).add(node.outputs.size());
  wiring.insert(wiring.end(), node.inputs.begin(), node.inputs.end());
  wiring.insert(wiring.end(), node.outputs.begin(), node.outputs.end());
}

void Effect::clear() {
  operators.clear();
  wiring.clear();
  results.clear();
}

Digest digest_of_effect(const Graph& graph, const Effect& effect, std::span<const ValueId> wiring,
                        Hasher& scratch) {
  scratch.clear();
  scratch.add(effect.operators.digest()).add_all(wiring);
  for (const ValueId id : effect.results) {
    const Value& value = graph.value(id);
    scratch.add(value.dtype)
        .add(value.shape ? std::ssize(*value.shape) : -1)
        .add(value.is_static());
    scratch.add(value.shape && has_no_elements(*value.shape)).add(value.constant != nullptr);
    if (value.constant) scratch.add(value.per_shape ? 0 : value.constant->id);
  }
  return scratch.digest();
}

size_t SlotValues::bytes() const {
  size_t total = 0;
  for (const std::optional<Slot>& slot : changed_) {
    total += slot ? bytes_of_slot(*slot) : sizeof(slot);
  }
  return total;
}

std::optional<SlotValues> ShapeProgram::run(std::span<const GivenInput> given,
                                            Evaluator& evaluator) const try {
  if (given.size() != inputs.size()) return std::nullopt;
  ShapeProgramRun state(*this, evaluator);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!state.take(inputs[i], given[i])) return std::nullopt;
  }
  for (const ShapeStep& step : steps) {
    if (!state.redo(step)) return std::nullopt;
  }
  return std::move(state).finish();
} catch (const Exception&) {
  return std::nullopt;  // placing the graph at these shapes will name the node at fault
}

size_t ShapeProgram::bytes() const {
  constexpr size_t kStepBytes = 2048;  // an estimate: a few nodes and their values
  size_t total = (steps.size() * kStepBytes) + (slot_of.size() * sizeof(SlotId));
  for (const Slot& slot : slots) total += bytes_of_slot(slot);
  return total;
}

}  // namespace tenon
