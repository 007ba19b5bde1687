// Regions that would spend longer crossing to a device and back than they save there.
#pragma once

#include "partition/partition.hpp"

namespace tenon {

/// The nodes of each small region that a backend with device memory has among other backends'
/// regions. A backend that `use` or a `place` rule names keeps all of its regions.
std::vector<Declined> small_islands(const Partition& partition, const MethodBackends& backends);

}  // namespace tenon
