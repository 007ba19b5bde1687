// Rewrites that keep a graph's answers and give backends one form of each idiom.
#pragma once

#include "graph/builder.hpp"

namespace tenon {

class ShapeRecorder;

/// A stored blob is found by a hash of its region after the rewrites that need shapes. So a program
/// records their revision and is loaded with it. Whatever changes a specialised graph raises this,
/// and applies only from the new revision on.
///
/// 1. Release 0.1.0.
/// 2. Attention keeps a NaN hidden that a Where hid. Weights folded from shapes count as fixed.
inline constexpr uint32_t kRewriteRevision = 2;

/// Once for a method, before any input shape is known, bodies included: folds constants, drops
/// identities and repeated work, and puts spelled-out operators back together. Inputs and outputs
/// keep their number and order.
void simplify(Graph& graph, Evaluator& evaluator);

/// For each placement, on a graph whose values are all inferred: the rewrites that need shapes.
/// Value ids stay as they are. `recorder` may be null. Throws on failure.
void simplify_specialised(Graph& graph, Evaluator& evaluator, uint32_t revision,
                          ShapeRecorder* recorder);

}  // namespace tenon
