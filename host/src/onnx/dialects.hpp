// What exporters write that ONNX's text does not cover, or mean in a way of their own.
#pragma once

#include "graph/graph.hpp"

namespace tenon::onnx {

/// Puts the node, still in its own opset, into plain ONNX. It may append nodes for it to read.
/// Returns the opset that it is then in.
int64_t standardise(Graph& graph, Node& node, int64_t opset, std::string_view producer);

}  // namespace tenon::onnx
