#include "region/memory_plan.hpp"

#include <algorithm>
#include <map>

namespace tenon::vulkan {
namespace {

/// A block's slots, by offset.
using Tenants = std::multimap<uint64_t, const Slot*>;

uint64_t lowest_free_offset(const Tenants& tenants, const Slot& slot, uint64_t alignment) {
  uint64_t offset = 0;
  for (const auto& [start, other] : tenants) {
    if (other->last_step < slot.first_step || slot.last_step < other->first_step) continue;
    if (offset + slot.bytes <= start) break;
    offset = std::max(offset, round_up(start + other->bytes, alignment));
  }
  return offset;
}

void place_border(const Program& program, Slot::Kind kind, uint64_t alignment, MemoryPlan& plan) {
  for (size_t i = 0; i < program.slots.size(); ++i) {
    if (!program.slots[i].is_used_as(kind)) continue;
    plan.places[i].offset = plan.border_bytes;
    plan.border_bytes += round_up(program.slots[i].bytes, alignment);
  }
}

/// The largest first, each as low as it fits.
void place_temporaries(const Program& program, const Limits& limits, MemoryPlan& plan) {
  std::multimap<uint64_t, size_t, std::greater<>> by_size;
  for (size_t i = 0; i < program.slots.size(); ++i) {
    if (program.slots[i].is_used_as(Slot::Kind::Temporary))
      by_size.emplace(program.slots[i].bytes, i);
  }
  std::vector<Tenants> blocks;
  for (const auto& [bytes, index] : by_size) {
    const Slot& slot = program.slots[index];
    MemoryPlan::Place& place = plan.places[index];
    for (;; ++place.block) {
      if (place.block == blocks.size()) blocks.emplace_back();
      place.offset = lowest_free_offset(blocks[place.block], slot, limits.binding_alignment);
      if (place.offset == 0 || place.offset + bytes <= limits.max_allocation_bytes) break;
    }
    blocks[place.block].emplace(place.offset, &slot);
    plan.block_bytes.resize(blocks.size());
    plan.block_bytes[place.block] = std::max(plan.block_bytes[place.block], place.offset + bytes);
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
