// Rewrites that keep a graph's answers and give backends one form of each idiom.
#pragma once

#include "graph/builder.hpp"

namespace tenon {

/// Once for a method, before any input shape is known, bodies included: folds constants, drops
/// identities and repeated work, and puts spelled-out operators back together. Inputs and outputs
/// keep their number and order.
Status simplify(Graph& graph, Evaluator& evaluator);

/// For each plan, on a graph whose values are all inferred: the rewrites that need shapes. It runs
/// at every new shape, so it is linear and cheap. Value ids stay as they are.
Status simplify_specialised(Graph& graph, Evaluator& evaluator);

}  // namespace tenon
