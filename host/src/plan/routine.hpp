// Graphs that are planned for each set of input shapes, and how one is fitted to them.
#pragma once

#include "base/hash.hpp"
#include "graph/builder.hpp"

namespace tenon {

/// A method, a body of control flow, or what is left of either after a stage.
struct Routine {
  Routine(std::shared_ptr<const Graph> source, Digest identity);

  std::shared_ptr<const Graph> graph;
  /// Tells it from the method's other routines.
  Digest id;
  /// For each input, whether its contents decide a shape, and so belong in a plan's key.
  std::vector<bool> decides_shape;

  bool needs_contents() const;
};

struct PlanInput {
  DType dtype = DType::Undefined;
  std::span<const int64_t> shape;
  /// Read only if the input decides a shape.
  std::span<const std::byte> bytes = {};
};

struct Stage {
  /// The nodes whose shapes the inputs settle. Its inputs are the routine's, and its outputs are
  /// the inputs of `rest`, or else the routine's outputs.
  Graph graph;
  /// The nodes that wait for a shape that depends on data; null if there are none.
  std::shared_ptr<const Graph> rest;
};

Result<Stage> specialise(const Routine& routine, std::span<const PlanInput> inputs,
                         Evaluator& evaluator);

}  // namespace tenon
