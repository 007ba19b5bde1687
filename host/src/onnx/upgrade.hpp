// Each version of each operator, in the form of kOpset.
#pragma once

#include "graph/graph.hpp"

namespace tenon::onnx {

/// Why the node, as `opset` of its domain defines it, has no such form; empty if it has.
std::string reason_against(const Node& node, int64_t opset);

/// Appends the node, or several that mean what it meant, not yet normalised. Raises if the node
/// lacks what its own version requires.
void append_upgraded(Graph& graph, Node node, int64_t opset);

/// Scan of opset 8, which has a batch axis, as a Scan over the batch around one over the sequence.
Node upgrade_batched_scan(Node node);

}  // namespace tenon::onnx
