// Merges matches into regions.
#pragma once

#include "partition/partition.hpp"

namespace tenon {

struct PlacedMatch {
  int backend = kHostRuns;
  Match match;
};

/// `matches` cover the graph's nodes and are in an order that can run, as the result is. No two
/// regions of one backend could be merged without a cycle, but a random node stays alone. Where the
/// merges of two backends exclude each other, the earlier backend's is made. Linear for each
/// backend.
std::vector<Region> form_regions(const Graph& graph, std::vector<PlacedMatch> matches);

}  // namespace tenon
