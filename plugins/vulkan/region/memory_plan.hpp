// Where a program's temporaries lie.
#pragma once

#include "lowering/program.hpp"

namespace tenon::vulkan {

struct MemoryPlan {
  struct Place {
    size_t block = 0;
    uint64_t offset = 0;
  };

  /// By slot.
  std::vector<Place> places;
  /// Temporaries that are never alive together share memory. There is one block unless it would be
  /// larger than the device can allocate.
  std::vector<uint64_t> block_bytes;
  /// With the inputs, the outputs and the weights.
  uint64_t total_bytes = 0;
};

MemoryPlan plan_memory(const Program& program, const Limits& limits);

}  // namespace tenon::vulkan
