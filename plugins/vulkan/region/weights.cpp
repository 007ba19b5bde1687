#include "region/weights.hpp"

#include <algorithm>

#include "region/encoding.hpp"

namespace tenon::vulkan {
namespace {

/// Few enough allocations for any driver, and a small staging buffer.
constexpr uint64_t kWeightBlockBytes = 64 * kMiB;

Dims key_of(const Slot& slot) {
  Dims key = {static_cast<int64_t>(slot.value.constant_id()), slot.picked.place.offset};
  key.insert(key.end(), slot.picked.dims.begin(), slot.picked.dims.end());
  key.insert(key.end(), slot.picked.strides.begin(), slot.picked.strides.end());
  return key;
}

/// Writes the view's elements in order, from `axis` in. Returns the end of what it wrote.
float* gather(const float* from, const View& view, size_t axis, float* to) {
  const int64_t count = view.dims[axis];
  const int64_t stride = view.strides[axis];
  if (axis + 1 < view.rank()) {
    for (int64_t i = 0; i < count; ++i) to = gather(from + i * stride, view, axis + 1, to);
    return to;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  return to + count;
}

void pack(const Slot& slot, bool fp16, std::byte* to) {
  const auto count = static_cast<size_t>(slot.elements);
  if (is_compact(slot.picked)) {
    encode(slot.value.data(), slot.value.dtype(), count, fp16, to);
    return;
  }
  std::vector<float> picked(count);
  gather(slot.value.data<float>() + slot.picked.place.offset, slot.picked, 0, picked.data());
  encode(picked.data(), DType::Float32, count, fp16, to);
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
    ranges[i] = {copy.buffer.lock()->get(), copy.offset, slot.bytes};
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
    for (size_t i = 0; i < slots.size(); ++i) pack(*slots[i], device_.is_fp16(), to + offsets[i]);
  }));
  for (size_t i = 0; i < slots.size(); ++i) copies_[key_of(*slots[i])] = {held.back(), offsets[i]};
}

}  // namespace tenon::vulkan
