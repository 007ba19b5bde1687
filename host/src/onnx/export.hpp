// A graph to ONNX bytes, for test cases that Tenon writes itself.
#pragma once

#include <string>

#include "graph/graph.hpp"

namespace tenon {

/// import_onnx() reads it back. Values whose names are empty or taken are given new ones.
/// Nodes are written as they stand, so they must be in the form of `opset`.
std::string export_onnx(const Graph& graph, int64_t opset = kOpset);

}  // namespace tenon
