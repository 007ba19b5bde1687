// Writes a ShapeProgram while a graph is specialised, rewritten and split.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graph/shape_program.hpp"

namespace tenon {

/// Work that has just been done on a graph.
struct DoneWork {
  /// As they were before it: those that it looked at, and last the one that it worked on.
  std::span<const Node* const> nodes;
  /// It added the values from here on.
  ValueId first_new_value = kNone;
  const Effect& effect;
  /// Tells `redo` from the others.
  uintptr_t kind = 0;
  ShapeStep::Redo redo;
  /// For a rewrite: how many nodes read a value before it.
  std::function<int32_t(ValueId)> reader_count = {};
};

class ShapeRecorder {
 public:
  /// For each of the graph's inputs in turn, once it has its type and shape.
  void add_input(const Value& value, ValueId id);

  /// GraphBuilder::add and decompose(), recorded.
  void add_node(GraphBuilder& builder, const Node& node);
  bool add_parts(GraphBuilder& builder, const Node& node);
  void add_step(const Graph& graph, DoneWork work);

  /// For a value that is added afterwards, and always has the shape of another.
  void share_shape(ValueId from, ValueId to) { assign(to, program_.slot_of_value(from)); }

  /// Treats a per-shape constant as fixed from here on. Returns its slot, which must then not
  /// change, or kNone if it cannot.
  SlotId fix(ValueId id);

  ShapeProgram finish() && { return std::move(program_); }

 private:
  bool reads_a_slot(std::span<const Node* const> nodes) const;
  void number_values(std::span<const Node* const> nodes);
  ValueId number_of(ValueId id, ValueId first_new_value) const;
  ShapeStep::Write slot_for(const Value& value);
  void assign(ValueId id, SlotId slot);
  Digest identity_of(const Graph& graph, const DoneWork& work, const ShapeStep& step);
  void cut_out(const Graph& graph, const DoneWork& work, ShapeStep& step) const;

  ShapeProgram program_;
  std::unordered_map<Digest, SlotId, DigestHash> slots_by_contents_;
  std::unordered_set<Digest, DigestHash> known_steps_;
  /// The values that the step being added touches, and by value its place among them.
  std::vector<ValueId> touched_;
  std::vector<ValueId> numbers_;
  Effect effect_;
  Hasher hasher_;
};

}  // namespace tenon
