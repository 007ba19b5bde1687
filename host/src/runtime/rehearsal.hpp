// Plans a method's bodies and later stages ahead of time, for a compiled program.
//
// A rehearsal goes through the method as a run would, but executes no region. A tensor is a
// stand-in of the right shape; only the small ones that shapes are made from are computed. Sizes
// that depend on data are guessed, and what two different guesses agree on is known.
#pragma once

#include "plan/planner.hpp"
#include "plan/saving.hpp"

namespace tenon {

struct Rehearsed {
  LaterPlans plans;
  /// Each says which part a device would still have to compile, and why.
  std::set<std::string> gaps;
};

/// `inputs` has a list of the method's inputs for each set of shapes.
Rehearsed rehearse(Planner& planner, std::span<const std::vector<PlanInput>> inputs);

}  // namespace tenon
