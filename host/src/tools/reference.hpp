// The right answers for a piece of a graph: the fallback's.
#pragma once

#include <tenon/program.hpp>

#include "graph/graph.hpp"

namespace tenon {

/// Some nodes of a graph, as a graph of their own.
struct Excerpt {
  Graph graph;
  /// For each of its inputs, the value of the whole graph.
  std::vector<ValueId> sources;
};

/// `nodes` are in an order that can run.
Excerpt excerpt_of(const Graph& whole, std::span<const NodeId> nodes,
                   std::span<const ValueId> outputs);

/// The outputs of a node that are not omitted.
std::vector<ValueId> outputs_of(const Node& node);

/// Loads an inferred graph on the fallback alone, whatever the config prefers.
Result<Method> load_reference(const Host& host, Graph graph);

}  // namespace tenon
