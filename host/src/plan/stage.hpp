// Fits a routine to its inputs' shapes, as far as those settle it.
#pragma once

#include "graph/rewrites.hpp"
#include "graph/shape_recorder.hpp"
#include "plan/routine.hpp"

namespace tenon {

struct Stage {
  /// The nodes whose shapes the inputs settle. Its inputs are the routine's, and its outputs are
  /// the inputs of `rest`, or else the routine's outputs.
  Graph graph;
  /// The nodes that wait for a shape that depends on data, if there are any.
  std::optional<Routine> rest;
  /// The slots of weights that were folded from shapes, and are now taken to be fixed.
  std::vector<SlotId> fixed_slots;
};

/// `recorder` may be null. Throws on failure.
Stage specialise(const Routine& routine, std::span<const PlanInput> inputs, Evaluator& evaluator,
                 uint32_t revision = kRewriteRevision, ShapeRecorder* recorder = nullptr);

}  // namespace tenon
