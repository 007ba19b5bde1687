// How a placed graph's shapes follow from its inputs' shapes.
//
// Whatever reads shapes while a graph is placed is kept as a step: a shape rule, a fold, a rewrite
// or a decomposition, with the few nodes that it looked at. At a new shape the same code runs again
// on those nodes alone. If each step has the same effect on the graph as before, the placement
// holds, and the steps have given the new dimensions and per-shape constants.
//
// Values that were alike share a slot, and steps that were alike are kept once, so thirty layers
// cost what one does. Values that were alike only by chance make a later shape fail, and the
// placement that is made for that shape tells them apart.
#pragma once

#include <functional>

#include "base/hash.hpp"
#include "graph/builder.hpp"

namespace tenon {

/// An index into a program's slots, or kNone for a value that is the same at every shape.
using SlotId = int32_t;

/// What may vary of a value.
struct Slot {
  Shape shape;
  /// Set for a per-shape constant.
  ConstantPtr constant;
};

/// What a step did to its graph.
struct Effect {
  /// The nodes that it added, and the values that they and its other changes connect.
  Hasher operators;
  std::vector<ValueId> wiring;
  /// The values whose shapes or contents it settled.
  std::vector<ValueId> results;

  void add(const Node& node);
  void clear();
};

struct ShapeStep {
  /// Does the work again on a graph of `values`, and notes its effect. Throws on failure.
  using Redo = std::function<void(Graph&, const ShapeStep&, Evaluator&, Effect&)>;

  struct Write {
    SlotId slot = kNone;
    /// False if an earlier step fills the slot, and this one must agree with it.
    bool is_first = false;
  };

  Redo redo;
  /// Those that it looked at, and last the one that it worked on. They index `values`.
  std::vector<Node> nodes = {};
  std::vector<Value> values = {};
  /// For each of `values`.
  std::vector<SlotId> reads = {};
  std::vector<int32_t> reader_counts = {};
  /// For each of the effect's results.
  std::vector<Write> writes = {};
  Digest effect = {};
};

/// Equal for effects that leave graphs alike in all but dimensions and per-shape contents. `wiring`
/// is the effect's, numbered as in the step.
Digest digest_of_effect(const Graph& graph, const Effect& effect, std::span<const ValueId> wiring,
                        Hasher& scratch);

/// The slots at one set of input shapes.
class SlotValues {
 public:
  SlotValues() = default;
  explicit SlotValues(size_t count) : changed_(count) {}

  /// Null if the slot, or kNone, holds what it held when the graph was placed.
  const Slot* changed(SlotId slot) const {
    const bool has = slot != kNone && static_cast<size_t>(slot) < changed_.size() && changed_[slot];
    return has ? &*changed_[slot] : nullptr;
  }
  void set(SlotId slot, Slot value) { changed_[slot] = std::move(value); }
  size_t bytes() const;

 private:
  std::vector<std::optional<Slot>> changed_;
};

struct ShapeProgram {
  struct Input {
    DType dtype = DType::Undefined;
    ShapeStep::Write write;
  };
  struct GivenInput {
    DType dtype = DType::Undefined;
    Slot value;
  };

  std::vector<Input> inputs;
  std::vector<ShapeStep> steps;
  /// As they were when the graph was placed.
  std::vector<Slot> slots;
  /// By value of the placed graph.
  std::vector<SlotId> slot_of;

  SlotId slot_of_value(ValueId id) const {
    return id != kNone && static_cast<size_t>(id) < slot_of.size() ? slot_of[id] : kNone;
  }
  /// Nothing if the placement does not hold for these inputs, or if the graph fails on them.
  std::optional<SlotValues> run(std::span<const GivenInput> given, Evaluator& evaluator) const;
  size_t bytes() const;
};

}  // namespace tenon
