// A placement at one set of input shapes, ready to run.
#pragma once

#include "plan/placement.hpp"

namespace tenon {

struct BoundPort {
  /// All but the data, unless the value is a constant.
  TenonTensor tensor = {};
  const Constant* constant = nullptr;
  /// In the arena.
  size_t offset = 0;

  std::span<const int64_t> shape() const {
    return {tensor.dims, static_cast<size_t>(std::max(tensor.rank, 0))};
  }
};

/// As in TenonExecuteContext.
struct BoundRegion {
  const TenonGraph* graph = nullptr;
  uint64_t shape_id = 0;
  /// What `graph` points to, unless the region is as it was placed.
  TenonGraph reshaped = {};
  std::vector<TenonValue> values = {};
};

struct Plan {
  std::shared_ptr<const Placement> placement;
  SlotValues slots;
  /// One for each of the placement's ports, and of its steps.
  std::vector<BoundPort> ports;
  std::vector<BoundRegion> regions;
  size_t arena_bytes = 0;
  /// About what it keeps alive, delegates aside. Only a placement's first plan counts the
  /// placement.
  size_t bytes = 0;
};

using PlanPtr = std::shared_ptr<const Plan>;

/// Fills in the dimensions and lays out the arena. With no `slots`, at the shapes it was placed
/// for.
PlanPtr bind_shapes(std::shared_ptr<const Placement> placement, std::optional<SlotValues> slots);

}  // namespace tenon
