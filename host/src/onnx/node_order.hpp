// Puts a file's nodes in an order that can run.
#pragma once

#include "graph/graph.hpp"

namespace tenon::onnx {

/// Keeps an order that already can. Raises for a cycle, naming the nodes on it.
void sort_nodes(Graph& graph);

}  // namespace tenon::onnx
