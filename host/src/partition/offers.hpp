// Offers one graph's nodes to the backends, in order.
#pragma once

#include "partition/partition.hpp"

namespace tenon {

/// See Partitioner::run.
Partition offer_nodes(const PartitionSetup& setup, Graph graph, const PartitionRequest& request,
                      Evaluator& evaluator);

}  // namespace tenon
