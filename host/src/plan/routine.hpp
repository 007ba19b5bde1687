// The graphs that the host plans and runs.
#pragma once

#include "base/hash.hpp"
#include "graph/graph.hpp"
#include "plan/placement_list.hpp"

namespace tenon {

/// A method, a body of control flow, or what is left of either after a stage.
struct Routine {
  /// `constant_inputs` are those that must reach it as constants, beside what decides a shape.
  explicit Routine(std::shared_ptr<const Graph> source, bool is_in_a_loop = false,
                   std::vector<bool> constant_inputs = {});

  std::shared_ptr<const Graph> graph;
  /// Tells it from every other routine.
  uint64_t id;
  bool in_a_loop;
  /// For each input, whether its contents decide a shape, and so belong in a plan's key.
  std::vector<bool> decides_shape;
  std::unique_ptr<PlacementList> placements = std::make_unique<PlacementList>();

  bool needs_contents() const;
  /// Whether the host runs this Slice if its bounds come from data. In a loop they differ at each
  /// trip, mostly by an offset alone, which should not cost a plan.
  bool may_slice_on_host(const Node& node) const;
};

struct PlanInput {
  DType dtype = DType::Undefined;
  std::span<const int64_t> shape;
  /// Read only if the input decides a shape.
  std::span<const std::byte> bytes = {};

  ConstantPtr as_constant() const;
};

}  // namespace tenon
