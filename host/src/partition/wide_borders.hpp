// Lets float16 values pass between regions as float32, so that a cut neither rounds nor overflows.
#pragma once

#include "partition/partition.hpp"

namespace tenon {

/// Adds a pair of casts wherever the maker's backend and a reader's both keep float16 wide.
/// `recorder` may be null.
void widen_borders(Partition& partition, const PartitionSetup& setup, ShapeRecorder* recorder);

}  // namespace tenon
