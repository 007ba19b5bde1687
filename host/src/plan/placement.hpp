// One stage of a routine, split between backends and given its delegates.
#pragma once

#include <algorithm>

#include "graph/shape_program.hpp"
#include "partition/partition.hpp"
#include "plan/delegate_factory.hpp"
#include "plan/routine.hpp"

namespace tenon {

/// A value that crosses between steps, and where it lives during a run.
struct Port {
  enum class Home : uint8_t {
    Constant,
    Input,  // `index` of the stage's inputs
    Arena,
    Owned,  // `index` of the tensors that the run allocates: outputs, and unknown shapes
  };

  Home home = Home::Constant;
  size_t index = 0;
  /// At the shapes that the stage was placed for.
  const Value* value = nullptr;
  SlotId slot = kNone;
  bool is_static = false;
  /// The last step that reads it, or else the one that makes it.
  size_t last_step = 0;
  /// For a key-value cache: the stage's input whose memory it may take. See TENON_BACKEND_IN_PLACE.
  int32_t extends = kNone;
  /// The backend that makes it, if it could stay on that one's device.
  int device = kNone;
  /// Whether a later step could use it there: that backend's, or control flow that passes it on.
  bool is_read_on_device = false;
};

/// An index into a placement's ports, or kNone for an omitted input or output of a host's node.
using PortId = int32_t;

struct Step {
  /// An index into the method's backends, or kHostRuns.
  int backend = kHostRuns;
  /// `region 3, nodes "a" to "b"`, for messages and traces.
  std::string label;
  /// For a backend's step. `shape_id` goes with `graph`, the region at the placement's own shapes.
  std::shared_ptr<const HeldView> region;
  std::shared_ptr<DelegatePool> pool;
  const TenonGraph* graph = nullptr;
  uint64_t shape_id = 0;
  bool holds_values = false;
  /// The region's values that may vary, by their index in `graph`.
  std::vector<std::pair<int32_t, SlotId>> slots;
  /// For the host's step.
  const Node* host_node = nullptr;

  std::vector<PortId> inputs;
  std::vector<PortId> outputs;
  /// The ports whose memory in the arena is free after it.
  std::vector<PortId> last_uses;
  /// And those whose memory on a device is.
  std::vector<PortId> last_device_uses;
};

/// Whether a host's node only hands this input to a body, and so leaves it where it is.
bool passes_to_body(const Node& node, size_t input);

struct Placement {
  std::shared_ptr<const Partition> partition;
  /// Of the graph that was partitioned; see SavedPlan.
  Digest graph_digest;
  /// Also tells apart two bodies of one node. Set only where a program is written or read.
  Digest nodes_digest;
  size_t given_nodes = 0;
  /// The backends that it does without.
  std::vector<int> without;

  std::vector<Step> steps;
  std::vector<Port> ports;
  std::vector<PortId> outputs;
  size_t owned_count = 0;
  /// The next stage, which takes this one's outputs.
  std::optional<Routine> rest;

  /// Set if it may serve other shapes than its own.
  std::optional<ShapeProgram> shapes;
  /// The slots of the weights that backends were told are fixed.
  std::vector<SlotId> fixed_slots;
  /// If so, it must not outlive that backend's restart.
  bool lost_a_backend = false;

  bool has_host_steps() const {
    return std::ranges::any_of(steps, [](const Step& step) { return step.host_node != nullptr; });
  }
  /// About what it keeps alive, delegates aside.
  size_t bytes() const;
};

/// Gives the steps and the outputs their ports, and the steps their slots.
void connect_steps(Placement& placement);

}  // namespace tenon
