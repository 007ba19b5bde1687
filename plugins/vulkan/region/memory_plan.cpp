#include "region/memory_plan.hpp"

#include <algorithm>
#include <tenon/kit/arena.hpp>

namespace tenon::vulkan {

MemoryPlan plan_memory(const Program& program, const Limits& limits) {
  MemoryPlan plan;
  plan.places.resize(program.slots.size());
  std::vector<size_t> slots;
  std::vector<kit::ArenaBuffer> buffers;
  for (size_t i = 0; i < program.slots.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (!slot.is_used_as(Slot::Kind::Temporary)) {
      if (slot.last_step >= 0) plan.total_bytes += round_up(slot.bytes, limits.binding_alignment);
      continue;
    }
    slots.push_back(i);
    buffers.push_back(
        {slot.bytes, static_cast<size_t>(slot.first_step), static_cast<size_t>(slot.last_step)});
  }
  plan.block_bytes.resize(
      kit::plan_arenas(buffers, limits.binding_alignment, limits.max_allocation_bytes).size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const kit::ArenaBuffer& buffer = buffers[i];
    plan.places[slots[i]] = {buffer.arena, buffer.offset};
    uint64_t& bytes = plan.block_bytes[buffer.arena];
    bytes = std::max<uint64_t>(bytes, buffer.offset + buffer.size);
  }
  for (const uint64_t bytes : plan.block_bytes) plan.total_bytes += bytes;
  return plan;
}

}  // namespace tenon::vulkan
