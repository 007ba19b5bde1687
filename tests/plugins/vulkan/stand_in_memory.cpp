// The stand-in's allocations, and its memory that is not coherent.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "stand_in_parts.hpp"

namespace tenon::test {
namespace {

enum MemoryType : uint32_t { kUncached, kCached };

/// An allocation of the type kCached.
struct Shadowed {
  std::vector<std::byte> host;
  std::byte* device = nullptr;
};

std::mutex shadows_mutex;
std::map<VkDeviceMemory, Shadowed> shadows;

void list_types(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  real<list_types>(device, memory);
  if (!stand_in().has_incoherent_memory) return;
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[kUncached] = {kLocal | kVisible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
  memory->memoryTypes[kCached] = {(stand_in().cached_memory_is_local ? kLocal : 0) | kVisible |
                                      VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                                  0};
}

void get_needs(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  real<get_needs>(device, buffer, needs);
  if (stand_in().has_incoherent_memory) needs->memoryTypeBits = 1U << kUncached | 1U << kCached;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  StandIn& own = stand_in();
  ++own.allocations;
  own.allocated_bytes += info->allocationSize;
  own.largest_allocation = std::max(own.largest_allocation.load(), info->allocationSize);
  VkMemoryAllocateInfo changed = *info;
  if (own.has_incoherent_memory) changed.memoryTypeIndex = 0;  // lavapipe's only one
  const VkResult result = real<allocate>(device, &changed, callbacks, memory);
  if (result == VK_SUCCESS && own.has_incoherent_memory && info->memoryTypeIndex == kCached) {
    const std::lock_guard lock(shadows_mutex);
    shadows[*memory].host.resize(info->allocationSize, std::byte{0x5a});
  }
  return result;
}

void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* callbacks) {
  const std::lock_guard lock(shadows_mutex);
  shadows.erase(memory);
  real<free_memory>(device, memory, callbacks);
}

VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
             VkMemoryMapFlags flags, void** address) {
  const VkResult result = real<map>(device, memory, offset, size, flags, address);
  const std::lock_guard lock(shadows_mutex);
  if (const auto found = shadows.find(memory); found != shadows.end()) {
    found->second.device = static_cast<std::byte*>(*address);
    *address = found->second.host.data();
  } else if (stand_in().has_incoherent_memory) {
    ++stand_in().uncached_mappings;
  }
  return result;
}

template <bool ToDevice>
VkResult synchronise(VkDevice device, uint32_t count, const VkMappedMemoryRange* range) {
  const std::lock_guard lock(shadows_mutex);
  if (const auto found = shadows.find(range->memory); found != shadows.end()) {
    std::byte* host = found->second.host.data() + range->offset;
    std::byte* own = found->second.device + range->offset;
    std::memcpy(ToDevice ? own : host, ToDevice ? host : own, range->size);
  }
  return real<synchronise<ToDevice>>(device, count, range);
}

}  // namespace

PFN_vkVoidFunction replaced_for_memory(std::string_view name, PFN_vkVoidFunction found) {
  if (name == "vkGetPhysicalDeviceMemoryProperties") return replace<list_types>(found);
  if (name == "vkGetBufferMemoryRequirements") return replace<get_needs>(found);
  if (name == "vkAllocateMemory") return replace<allocate>(found);
  if (name == "vkFreeMemory") return replace<free_memory>(found);
  if (name == "vkMapMemory") return replace<map>(found);
  if (name == "vkFlushMappedMemoryRanges") return replace<synchronise<true>>(found);
  if (name == "vkInvalidateMappedMemoryRanges") return replace<synchronise<false>>(found);
  return found;
}

}  // namespace tenon::test
