// Where a program's inputs, outputs and temporaries lie.
#pragma once

#include "lowering/program.hpp"

namespace tenon::vulkan {

struct MemoryPlan {
  struct Place {
    /// Which block a temporary is in.
    size_t block = 0;
    uint64_t offset = 0;
  };

  /// By slot.
  std::vector<Place> places;
  /// The border holds the inputs and then the outputs, so that each is one transfer.
  uint64_t input_bytes = 0;
  uint64_t border_bytes = 0;
  /// Temporaries that are never alive together share memory. There is one block unless it would be
  /// larger than the device can allocate.
  std::vector<uint64_t> block_bytes;

  uint64_t total_bytes() const;
};

MemoryPlan plan_memory(const Program& program, const Limits& limits);

}  // namespace tenon::vulkan
