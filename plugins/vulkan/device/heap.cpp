#include "device/heap.hpp"

#include <algorithm>

#include "device/device.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint64_t kSmallestBlock = 16 << 10;
constexpr uint64_t kLargestSharedBlock = 64 * kMiB;
/// Kept for values that come and go with each run.
constexpr uint64_t kMostIdleBytes = 32 * kMiB;

/// Vulkan orders the types so that the first with the wanted flags is the best.
uint32_t memory_type_for(const Device& device, Memory kind, uint32_t allowed_types) {
  constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VkMemoryPropertyFlags needed = 0;
  if (kind != Memory::Staging) needed |= VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  if (kind != Memory::Local) needed |= VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  // The host reads uncached memory tens of times slower, so being cached counts for most.
  for (const VkMemoryPropertyFlags liked : {kCached | kCoherent, kCached, kCoherent, 0U}) {
    const VkMemoryPropertyFlags flags = needed | (kind == Memory::Local ? 0 : liked);
    for (uint32_t type = 0; type < device.memory().memoryTypeCount; ++type) {
      const bool allowed = (allowed_types >> type & 1) != 0;
      if (allowed && (device.memory().memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  raise(Code::Failed, "the device has no memory type for storage buffers");
}

bool cut(Block& block, uint64_t size, Extent& extent) {
  const auto gap = std::find_if(block.gaps.begin(), block.gaps.end(),
                                [&](const auto& each) { return each.second >= size; });
  if (gap == block.gaps.end()) return false;
  extent = {&block, gap->first, size};
  if (gap->second > size) block.gaps.emplace(gap->first + size, gap->second - size);
  block.gaps.erase(gap);
  return true;
}

}  // namespace

Extent Heap::take(uint64_t size, Memory kind) {
  const Limits& limits = device_.limits();
  if (size > limits.max_allocation_bytes) {
    raise(Code::OutOfMemory, size_text(size) + " is past the device's largest allocation (" +
                                 size_text(limits.max_allocation_bytes) + ")");
  }
  size = round_up(size, limits.binding_alignment);
  const std::lock_guard lock(mutex_);
  Extent extent;
  uint64_t held = 0;
  for (Block& block : blocks_) {
    if (block.kind != kind) continue;
    if (cut(block, size, extent)) return extent;
    held += block.size;
  }
  const uint64_t roomy = std::min(std::clamp(held / 2, kSmallestBlock, kLargestSharedBlock),
                                  limits.max_allocation_bytes);
  try {
    cut(add_block(std::max(size, roomy - (roomy % limits.binding_alignment)), kind), size, extent);
  } catch (const Failure& failure) {
    if (failure.status().code() != Code::OutOfMemory) throw;
    trim(0);
    cut(add_block(size, kind), size, extent);
  }
  return extent;
}

void Heap::give_back(const Extent& extent) {
  const std::lock_guard lock(mutex_);
  std::map<uint64_t, uint64_t>& gaps = extent.block->gaps;
  auto gap = gaps.emplace(extent.offset, extent.size).first;
  if (gap != gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == gap->first) --gap;
  for (auto next = std::next(gap); next != gaps.end() && gap->first + gap->second == next->first;) {
    gap->second += next->second;
    next = gaps.erase(next);
  }
  if (extent.block->is_idle()) trim(kMostIdleBytes);
}

void Heap::trim(uint64_t most_idle) {
  uint64_t idle = 0;
  blocks_.remove_if([&](const Block& block) {
    if (!block.is_idle()) return false;
    if (idle + block.size > most_idle) return true;
    idle += block.size;
    return false;
  });
}

Block& Heap::add_block(uint64_t size, Memory kind) {
  const Api& vk = device_.api();
  const uint32_t most = device_.adapter().properties.limits.maxMemoryAllocationCount;
  if (blocks_.size() >= most) {
    raise(Code::OutOfMemory, "one more allocation is past the device's maxMemoryAllocationCount (" +
                                 std::to_string(most) + ")");
  }
  uint64_t held = 0;
  for (const Block& block : blocks_) held += block.kind == Memory::Staging ? 0 : block.size;
  if (kind != Memory::Staging && held + size > device_.limits().memory_bytes) {
    raise(Code::OutOfMemory, size_text(size) + " on top of the " + size_text(held) +
                                 " in use is past " + device_.limits().memory_name);
  }

  Block block;
  block.kind = kind;
  block.serial = ++serial_;
  block.size = size;
  block.gaps = {{0, size}};
  auto info = tagged<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (kind != Memory::Staging) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  }
  block.buffer = device_.create(vk.vkCreateBuffer, vk.vkDestroyBuffer, info, "making a buffer");

  VkMemoryRequirements needs = {};
  vk.vkGetBufferMemoryRequirements(device_.get(), block.buffer.get(), &needs);
  auto allocation = tagged<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = needs.size;
  allocation.memoryTypeIndex = memory_type_for(device_, kind, needs.memoryTypeBits);
  block.memory = device_.create(vk.vkAllocateMemory, vk.vkFreeMemory, allocation,
                                ("allocating " + size_text(size)).c_str());
  check(vk.vkBindBufferMemory(device_.get(), block.buffer.get(), block.memory.get(), 0),
        "binding memory");
  if (kind != Memory::Local) {
    void* address = nullptr;
    check(vk.vkMapMemory(device_.get(), block.memory.get(), 0, VK_WHOLE_SIZE, 0, &address),
          "mapping memory");
    block.mapped = static_cast<std::byte*>(address);
    block.is_coherent = (device_.memory().memoryTypes[allocation.memoryTypeIndex].propertyFlags &
                         VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
  }
  return blocks_.emplace_back(std::move(block));
}

}  // namespace tenon::vulkan
