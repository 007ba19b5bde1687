#include "graph/shape_recorder.hpp"

#include <algorithm>
#include <array>

#include "graph/operators.hpp"

namespace tenon {
namespace {

constexpr uintptr_t kNodeStep = 1;
constexpr uintptr_t kPartsStep = 2;

// Runs `build` on `node`, and notes what it appended and settled.
template <class Build>
void note_building(Graph& graph, const Node& node, Effect& effect, const Build& build) {
  const size_t first_node = graph.nodes.size();
  const auto first_value = static_cast<ValueId>(graph.values.size());
  build();
  for (const Node& added : std::span(graph.nodes).subspan(first_node)) effect.add(added);
  std::ranges::copy_if(node.outputs, std::back_inserter(effect.results),
                       [](ValueId id) { return id != kNone; });
  for (ValueId id = first_value; id < std::ssize(graph.values); ++id) effect.results.push_back(id);
}

void redo_node(Graph& graph, const ShapeStep& step, Evaluator& evaluator, Effect& effect) {
  const Node& node = step.nodes.back();
  note_building(graph, node, effect, [&] { GraphBuilder(graph, evaluator).add(node); });
}

void redo_parts(Graph& graph, const ShapeStep& step, Evaluator& evaluator, Effect& effect) {
  const Node& node = step.nodes.back();
  GraphBuilder builder(graph, evaluator);
  note_building(graph, node, effect, [&] { decompose(builder, node); });
}

// Layers differ in their weights, which no shape depends on. Sizes, axes and scalars may matter.
bool may_steer_shapes(const Constant& constant) {
  constexpr size_t kFewBytes = 64;
  return constant.dtype == DType::Int64 || constant.bytes.size() <= kFewBytes;
}

}  // namespace

void ShapeRecorder::add_input(const Value& value, ValueId id) {
  const ShapeStep::Write write = slot_for(value);
  program_.inputs.push_back({value.dtype, write});
  assign(id, write.slot);
}

void ShapeRecorder::add_node(GraphBuilder& builder, const Node& node) {
  Graph& graph = builder.graph();
  const std::array nodes = {&node};
  if (!reads_a_slot(nodes) || runs_on_host(node)) return builder.add(node);
  const auto first_value = static_cast<ValueId>(graph.values.size());
  effect_.clear();
  note_building(graph, node, effect_, [&] { builder.add(node); });
  add_step(graph, {nodes, first_value, effect_, kNodeStep, redo_node});
}

bool ShapeRecorder::add_parts(GraphBuilder& builder, const Node& node) {
  Graph& graph = builder.graph();
  const auto first_value = static_cast<ValueId>(graph.values.size());
  bool has_parts = false;
  effect_.clear();
  note_building(graph, node, effect_, [&] { has_parts = decompose(builder, node); });
  const std::array nodes = {&node};
  if (has_parts) add_step(graph, {nodes, first_value, effect_, kPartsStep, redo_parts});
  return has_parts;
}

void ShapeRecorder::add_step(const Graph& graph, DoneWork work) {
  if (!reads_a_slot(work.nodes)) return;
  number_values(work.nodes);
  ShapeStep step{std::move(work.redo)};
  step.reads.reserve(touched_.size());
  for (const ValueId id : touched_) {
    step.reads.push_back(program_.slot_of_value(id));
    if (work.reader_count) step.reader_counts.push_back(work.reader_count(id));
  }
  std::vector<ValueId> wiring = work.effect.wiring;
  for (ValueId& id : wiring) id = number_of(id, work.first_new_value);
  step.effect = digest_of_effect(graph, work.effect, wiring, hasher_);

  const std::vector<ValueId>& outputs = work.nodes.back()->outputs;
  step.writes.reserve(work.effect.results.size());
  for (const ValueId id : work.effect.results) {
    step.writes.push_back(slot_for(graph.value(id)));
    // A rewrite may answer with an older value, whose slot stands.
    if (id >= work.first_new_value || std::ranges::count(outputs, id) > 0) {
      assign(id, step.writes.back().slot);
    }
  }
  if (!known_steps_.insert(identity_of(graph, work, step)).second) return;
  cut_out(graph, work, step);
  program_.steps.push_back(std::move(step));
}

SlotId ShapeRecorder::fix(ValueId id) {
  const SlotId slot = program_.slot_of_value(id);
  assign(id, kNone);
  return slot;
}

bool ShapeRecorder::reads_a_slot(std::span<const Node* const> nodes) const {
  const auto has_slot = [&](ValueId id) { return program_.slot_of_value(id) != kNone; };
  return std::ranges::any_of(nodes, [&](const Node* node) {
    return std::ranges::any_of(node->inputs, has_slot) ||
           std::ranges::any_of(node->outputs, has_slot);
  });
}

void ShapeRecorder::number_values(std::span<const Node* const> nodes) {
  for (const ValueId id : touched_) numbers_[id] = kNone;
  touched_.clear();
  const auto number = [&](ValueId id) {
    if (id == kNone) return;
    if (id >= std::ssize(numbers_)) numbers_.resize(id + 1, kNone);
    if (numbers_[id] != kNone) return;
    numbers_[id] = static_cast<ValueId>(touched_.size());
    touched_.push_back(id);
  };
  for (const Node* node : nodes) {
    std::ranges::for_each(node->inputs, number);
    std::ranges::for_each(node->outputs, number);
  }
}

ValueId ShapeRecorder::number_of(ValueId id, ValueId first_new_value) const {
  if (id >= first_new_value) return static_cast<ValueId>(touched_.size()) + id - first_new_value;
  return id == kNone || id >= std::ssize(numbers_) ? kNone : numbers_[id];
}

ShapeStep::Write ShapeRecorder::slot_for(const Value& value) {
  if (!value.shape || (value.constant && !value.per_shape)) return {};
  hasher_.clear();
  hasher_.add(value.constant ? value.constant->id : 0).add_all(*value.shape);
  const auto [entry, is_new] =
      slots_by_contents_.try_emplace(hasher_.digest(), static_cast<SlotId>(program_.slots.size()));
  if (is_new) program_.slots.push_back({*value.shape, value.constant});
  return {entry->second, is_new};
}

void ShapeRecorder::assign(ValueId id, SlotId slot) {
  if (id >= std::ssize(program_.slot_of)) program_.slot_of.resize(id + 1, kNone);
  program_.slot_of[id] = slot;
}

// Equal for steps that give equal results at every shape.
Digest ShapeRecorder::identity_of(const Graph& graph, const DoneWork& work, const ShapeStep& step) {
  hasher_.clear();
  hasher_.add(work.kind).add(step.effect);
  for (const Node* node : work.nodes) {
    node->hash_operator(hasher_);
    hasher_.add(node->inputs.size()).add(node->outputs.size());
    for (const auto* ids : {&node->inputs, &node->outputs}) {
      for (const ValueId id : *ids) hasher_.add(id == kNone ? kNone : numbers_[id]);
    }
  }
  bool folds = false;
  for (const ShapeStep::Write& write : step.writes) {
    hasher_.add(write.slot);
    const Constant* made =
        write.slot == kNone ? nullptr : program_.slots[write.slot].constant.get();
    folds = folds || (made != nullptr && (work.kind == kNodeStep || made->dtype != DType::Int64));
  }
  const bool reads_contents = work.kind != kNodeStep || shape_input_mask(*work.nodes.back()) != 0;
  for (size_t i = 0; i < touched_.size(); ++i) {
    const Value& value = graph.value(touched_[i]);
    hasher_.add(value.dtype).add(step.reads[i]);
    // Rules ask whether a value has one reader or two; a mask has one for each layer that is left.
    if (!step.reader_counts.empty()) hasher_.add(std::min(step.reader_counts[i], 4));
    if (step.reads[i] != kNone) continue;
    if (value.shape) hasher_.add_all(*value.shape);
    if (!value.constant) continue;
    const bool matters = folds || (reads_contents && may_steer_shapes(*value.constant));
    hasher_.add(matters ? value.constant->id : 0);
  }
  return hasher_.digest();
}

void ShapeRecorder::cut_out(const Graph& graph, const DoneWork& work, ShapeStep& step) const {
  step.values.reserve(touched_.size());
  for (size_t i = 0; i < touched_.size(); ++i) {
    const Value& value = graph.value(touched_[i]);
    Value& copy =
        step.values.emplace_back(Value{.dtype = value.dtype, .per_shape = value.per_shape});
    if (step.reads[i] != kNone) continue;
    copy.shape = value.shape;
    copy.constant = value.constant;
  }
  step.nodes.reserve(work.nodes.size());
  for (const Node* node : work.nodes) {
    Node& copy = step.nodes.emplace_back(*node);
    copy.name.clear();
    copy.origins.clear();
    for (auto* ids : {&copy.inputs, &copy.outputs}) {
      for (ValueId& id : *ids) id = id == kNone ? kNone : numbers_[id];
    }
  }
  for (const ValueId id : step.nodes.back().outputs) {
    if (id == kNone) continue;
    step.values[id].constant.reset();
    step.values[id].per_shape = false;
  }
}

}  // namespace tenon
