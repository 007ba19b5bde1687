// One stage of a routine at one set of input shapes, ready to run.
#pragma once

#include <algorithm>

#include "partition/partition.hpp"
#include "plan/delegate_factory.hpp"
#include "plan/routine.hpp"

namespace tenon {

/// Where a value lives during a run.
struct Port {
  enum class Home : uint8_t {
    Constant,  // the value's own
    Input,     // `index` of the stage's inputs
    Arena,     // at the offset `index`
    Owned,     // `index` of the tensors that the run allocates: outputs, and unknown shapes
  };

  Home home = Home::Constant;
  size_t index = 0;
  /// Null for an omitted input or output of control flow.
  const Value* value = nullptr;
  /// All but the data.
  TenonTensor tensor = {};
};

struct Step {
  /// An index into the method's backends, or kHostRuns.
  int backend = kHostRuns;
  /// `region 3, nodes "a" to "b"`, for messages and traces.
  std::string label;
  /// For a backend's step.
  std::shared_ptr<const HeldView> region;
  std::shared_ptr<DelegatePool> pool;
  uint64_t shape_id = 0;
  /// For the host's.
  const Node* control = nullptr;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Plan {
  std::shared_ptr<const Partition> partition;
  /// Of the graph that was partitioned; see SavedPlan.
  Digest graph_digest;
  size_t given_nodes = 0;
  std::vector<Step> steps;
  std::vector<Port> outputs;
  size_t arena_bytes = 0;
  size_t owned_count = 0;
  /// The next stage, which takes this one's outputs.
  std::optional<Routine> rest;
  /// Whether a backend was lost while it was made, so that it is not the plan to keep.
  bool lost_a_backend = false;
  /// About what it keeps alive, delegates aside.
  size_t bytes = 0;

  bool has_control_flow() const {
    return std::ranges::any_of(steps, [](const Step& step) { return step.control != nullptr; });
  }
};

using PlanPtr = std::shared_ptr<const Plan>;

/// Gives the steps and the outputs their ports. Values whose lives do not overlap share the arena.
void plan_memory(Plan& plan);

}  // namespace tenon
