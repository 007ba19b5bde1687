// The error for nodes that no backend takes.
#pragma once

#include "graph/graph.hpp"

namespace tenon {

/// "a, b, c and 9 more". The first node of each operator is never among those left out.
std::string abridged(std::span<const Node* const> nodes);

/// One Unsupported error for (node, why) pairs. Nodes with the same cause share a line.
Error unplaced_error(std::span<const std::pair<const Node*, std::string>> nodes);

}  // namespace tenon
