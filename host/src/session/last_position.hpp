// A language model's head, for the last position alone.
#pragma once

#include "graph/graph.hpp"

namespace tenon {

/// `output` is the index of an output of shape [batch, positions, n]. Cuts the positions off before
/// the product that makes it, if there is one and nothing else needs them.
void keep_last_position(Graph& graph, size_t output);

}  // namespace tenon
