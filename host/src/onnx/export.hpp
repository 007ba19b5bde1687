// A graph to ONNX bytes, for test cases that Tenon writes itself.
#pragma once

#include <string>

#include "graph/graph.hpp"

namespace tenon {

/// import_onnx() reads it back. Values whose names are empty or taken are given new ones.
std::string export_onnx(const Graph& graph);

}  // namespace tenon
