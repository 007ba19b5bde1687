// What happens to a graph between its file and a backend.
#pragma once

#include "graph/graph.hpp"

namespace tenon::fuzz {

/// Specialises it to dynamic dimensions of 2, then splits its nodes into their parts. No kernel
/// runs, and errors are expected.
void plan(Graph graph, bool simplify_first);

}  // namespace tenon::fuzz
