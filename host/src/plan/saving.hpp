// What placements hold that is worth storing, and reading a stored placement back.
#pragma once

#include "plan/plan.hpp"

namespace tenon {

/// From the first stages of one method, each placed at its own shapes. Checksums are left for the
/// writer.
SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans);

/// Whether the program was compiled for these shapes.
bool has_stored_shapes(const SavedWork& saved, std::span<const PlanInput> inputs);
/// For each node that the placement is about to partition, the index among `backends` of the one
/// that the program gave it, or kNone. Empty if the program has no such graph.
std::vector<int> stored_backends(const SavedWork& saved, const MethodBackends& backends,
                                 std::span<const PlanInput> inputs, const Placement& placement);

}  // namespace tenon
