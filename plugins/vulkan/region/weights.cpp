#include "region/weights.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

/// Few transfers, and a small staging buffer.
constexpr uint64_t kWeightBlockBytes = 64 * kMiB;

Dims key_of(const Slot& slot) {
  Dims key = slot.weight->key;
  key.push_back(slot.format);
  return key;
}

}  // namespace

Weights::Held Weights::place(const Program& program, std::vector<Range>& ranges) {
  const std::lock_guard lock(mutex_);
  for (auto copy = copies_.begin(); copy != copies_.end();) {
    copy = copy->second.buffer.expired() ? copies_.erase(copy) : std::next(copy);
  }

  Held held;
  std::map<Key, const Slot*> missing;
  for (const Slot& slot : program.slots) {
    if (!slot.is_used_as(Slot::Kind::Weight)) continue;
    if (auto buffer = copies_[key_of(slot)].buffer.lock()) {
      if (std::find(held.begin(), held.end(), buffer) == held.end())
        held.push_back(std::move(buffer));
    } else {
      missing.emplace(key_of(slot), &slot);
    }
  }

  const Limits& limits = device_.limits();
  const uint64_t most = std::min(kWeightBlockBytes, limits.max_allocation_bytes);
  std::vector<const Slot*> block;
  uint64_t size = 0;
  for (const auto& [key, slot] : missing) {
    if (size + slot->bytes > most) {
      upload(std::exchange(block, {}), held);
      size = 0;
    }
    block.push_back(slot);
    size += round_up(slot->bytes, limits.binding_alignment);
  }
  upload(block, held);

  for (size_t i = 0; i < ranges.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (!slot.is_used_as(Slot::Kind::Weight)) continue;
    const Copy& copy = copies_[key_of(slot)];
    ranges[i] = copy.buffer.lock()->range(copy.offset, slot.bytes);
  }
  return held;
}

void Weights::upload(const std::vector<const Slot*>& slots, Held& held) {
  if (slots.empty()) return;
  std::vector<uint64_t> offsets;
  uint64_t size = 0;
  for (const Slot* slot : slots) {
    offsets.push_back(round_up(size, device_.limits().binding_alignment));
    size = offsets.back() + slot->bytes;
  }
  held.push_back(Buffer::upload(device_, size, [&](std::byte* to) {
    for (size_t i = 0; i < slots.size(); ++i)
      slots[i]->weight->store(slots[i]->format, to + offsets[i]);
  }));
  for (size_t i = 0; i < slots.size(); ++i) copies_[key_of(*slots[i])] = {held.back(), offsets[i]};
}

}  // namespace tenon::vulkan
