// What placements hold that is worth storing, and reading a stored placement back.
#pragma once

#include <set>

#include "plan/plan.hpp"

namespace tenon {

/// The placements of a method's bodies and later stages.
struct LaterPlans {
  /// Those whose shapes are known ahead.
  std::vector<PlanPtr> known;
  /// Those made at a guess of a size that depends on data.
  std::vector<PlanPtr> guessed;
  /// The region keys of the blobs that fit only such a guess, and are left out.
  std::set<Digest> unfit_blobs;
};

/// The key that a step's blob is stored under, if it has one.
std::optional<Digest> blob_key(const Step& step, const MethodBackends& backends);

/// `plans` are the first stages of one method. All are placed at their own shapes. Checksums are
/// left for the writer.
SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans,
                        const LaterPlans& later = {});

/// Whether the program was compiled for these shapes.
bool has_stored_shapes(const SavedWork& saved, std::span<const PlanInput> inputs);
/// For each node that the placement is about to partition, the index among `backends` of the one
/// that the program gave it, or kNone. Empty if the program has no such graph.
std::vector<int> stored_backends(const SavedWork& saved, const MethodBackends& backends,
                                 std::span<const PlanInput> inputs, const Placement& placement);

}  // namespace tenon
