#include "region/memory_plan.hpp"

#include <algorithm>
#include <tenon/kit/arena.hpp>

namespace tenon::vulkan {
namespace {

void place_border(const Program& program, Slot::Kind kind, uint64_t alignment, MemoryPlan& plan) {
  for (size_t i = 0; i < program.slots.size(); ++i) {
    if (!program.slots[i].is_used_as(kind)) continue;
    plan.places[i].offset = plan.border_bytes;
    plan.border_bytes += round_up(program.slots[i].bytes, alignment);
  }
}

void place_temporaries(const Program& program, const Limits& limits, MemoryPlan& plan) {
  std::vector<size_t> slots;
  std::vector<kit::ArenaBuffer> buffers;
  for (size_t i = 0; i < program.slots.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (!slot.is_used_as(Slot::Kind::Temporary)) continue;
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
}

}  // namespace

uint64_t MemoryPlan::total_bytes() const {
  uint64_t total = border_bytes;
  for (const uint64_t bytes : block_bytes) total += bytes;
  return total;
}

MemoryPlan plan_memory(const Program& program, const Limits& limits) {
  MemoryPlan plan;
  plan.places.resize(program.slots.size());
  place_border(program, Slot::Kind::Input, limits.binding_alignment, plan);
  plan.input_bytes = plan.border_bytes;
  place_border(program, Slot::Kind::Output, limits.binding_alignment, plan);
  place_temporaries(program, limits, plan);
  return plan;
}

}  // namespace tenon::vulkan
