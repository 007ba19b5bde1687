#include "stand_in.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "stand_in_parts.hpp"

namespace tenon::test {
namespace {

std::optional<StandIn> state(std::in_place);

/// Twins share a handle, so they differ only by the order in which they are asked about.
std::atomic<uint32_t> twins_described = 0;

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

VkResult list_devices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  if (!is_set(kHideDevices) && !is_set(kShowTwins)) {
    return real<list_devices>(instance, count, devices);
  }
  if (devices != nullptr) {
    *count = 1;
    real<list_devices>(instance, count, devices);
    devices[1] = devices[0];
  }
  *count = is_set(kShowTwins) ? 2 : 0;
  return VK_SUCCESS;
}

VkResult list_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count,
                         VkExtensionProperties* extensions) {
  uint32_t own = 0;
  real<list_extensions>(device, layer, &own, nullptr);
  std::vector<VkExtensionProperties> all(own);
  real<list_extensions>(device, layer, &own, all.data());
  std::erase_if(all, [](const VkExtensionProperties& each) {
    return state->lacks_float_controls &&
           each.extensionName == std::string_view(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  });
  if (is_set(kShowTwins)) all.push_back({VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2});
  *count = all.size();
  if (extensions != nullptr) std::ranges::copy(all, extensions);
  return VK_SUCCESS;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real<get_properties>(device, properties);
  VkPhysicalDeviceLimits& limits = properties->limits;
  if (state->looks_discrete) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (is_set(kLookIntegrated)) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  if (state->max_allocation_count != 0) {
    limits.maxMemoryAllocationCount = state->max_allocation_count;
  }
  if (state->max_storage_range != 0) limits.maxStorageBufferRange = state->max_storage_range;
  if (state->max_groups != 0) limits.maxComputeWorkGroupCount[0] = state->max_groups;
  if (state->least_limits) {
    limits.maxComputeWorkGroupInvocations = 128;
    limits.maxComputeSharedMemorySize = 16384;
  }
}

void get_more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real<get_more_properties>(device, properties);
  const uint32_t twin = is_set(kShowTwins) ? 1 + (twins_described++ % 2) : 0;
  for (void* more = properties->pNext; more != nullptr;
       more = static_cast<VkBaseOutStructure*>(more)->pNext) {
    const VkStructureType type = static_cast<VkBaseOutStructure*>(more)->sType;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES) {
      auto* limits = static_cast<VkPhysicalDeviceMaintenance3Properties*>(more);
      if (state->max_allocation != 0) limits->maxMemoryAllocationSize = state->max_allocation;
    } else if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES && twin != 0) {
      std::ranges::fill(static_cast<VkPhysicalDeviceIDProperties*>(more)->deviceUUID, 0xa0 + twin);
    } else if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT && twin != 0) {
      static_cast<VkPhysicalDevicePCIBusInfoPropertiesEXT*>(more)->pciBus = twin;
    }
  }
}

// The added family is the first under another number.
void list_families(VkPhysicalDevice device, uint32_t* count, VkQueueFamilyProperties* families) {
  if (!state->has_compute_family) return real<list_families>(device, count, families);
  if (families != nullptr) {
    *count = 1;
    real<list_families>(device, count, families);
    families[1] = families[0];
    families[1].queueFlags &= ~VK_QUEUE_GRAPHICS_BIT;
  }
  *count = 2;
}

uint32_t real_family(uint32_t family) { return state->has_compute_family ? 0 : family; }

VkResult open_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                     const VkAllocationCallbacks* callbacks, VkDevice* device) {
  VkDeviceQueueCreateInfo queue = *info->pQueueCreateInfos;
  queue.queueFamilyIndex = real_family(queue.queueFamilyIndex);
  VkDeviceCreateInfo changed = *info;
  changed.pQueueCreateInfos = &queue;
  return real<open_device>(physical, &changed, callbacks, device);
}

void get_queue(VkDevice device, uint32_t family, uint32_t index, VkQueue* queue) {
  state->queue_family = family;
  real<get_queue>(device, real_family(family), index, queue);
}

VkResult make_pool(VkDevice device, const VkCommandPoolCreateInfo* info,
                   const VkAllocationCallbacks* callbacks, VkCommandPool* pool) {
  if (info->queueFamilyIndex != state->queue_family) return VK_ERROR_UNKNOWN;
  VkCommandPoolCreateInfo changed = *info;
  changed.queueFamilyIndex = real_family(info->queueFamilyIndex);
  return real<make_pool>(device, &changed, callbacks, pool);
}

VkResult begin_recording(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  ++state->recordings;
  return real<begin_recording>(commands, info);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  ++state->dispatches;
  state->largest_dispatch = std::max(state->largest_dispatch.load(), x);
  real<dispatch>(commands, x, y, z);
}

void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
          const VkBufferCopy* ranges) {
  ++state->copies;
  real<copy>(commands, from, to, count, ranges);
}

void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after,
             VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier* barriers,
             uint32_t buffer_count, const VkBufferMemoryBarrier* buffers, uint32_t image_count,
             const VkImageMemoryBarrier* images) {
  if (state->drops_barriers && before == after) return;
  real<barrier>(commands, before, after, flags, count, barriers, buffer_count, buffers, image_count,
                images);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  const bool is_killed = ++state->submissions == state->killed_submission;
  if (state->on_submission) state->on_submission();
  return real<submit>(queue, is_killed ? 0 : count, infos, fence);
}

VkResult wait(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
              uint64_t timeout) {
  if (state->hangs) return VK_TIMEOUT;
  const VkResult result = real<wait>(device, count, fences, all, timeout);
  return state->loses_device ? VK_ERROR_DEVICE_LOST : result;
}

PFN_vkVoidFunction replaced(std::string_view name, PFN_vkVoidFunction found) {
  if (name == "vkEnumeratePhysicalDevices") return replace<list_devices>(found);
  if (name == "vkGetPhysicalDeviceProperties") return replace<get_properties>(found);
  if (name == "vkGetPhysicalDeviceProperties2") return replace<get_more_properties>(found);
  if (name == "vkEnumerateDeviceExtensionProperties") return replace<list_extensions>(found);
  if (name == "vkGetPhysicalDeviceQueueFamilyProperties") return replace<list_families>(found);
  if (name == "vkCreateDevice") return replace<open_device>(found);
  if (name == "vkGetDeviceQueue") return replace<get_queue>(found);
  if (name == "vkCreateCommandPool") return replace<make_pool>(found);
  if (name == "vkBeginCommandBuffer") return replace<begin_recording>(found);
  if (name == "vkCmdDispatch") return replace<dispatch>(found);
  if (name == "vkCmdCopyBuffer") return replace<copy>(found);
  if (name == "vkCmdPipelineBarrier") return replace<barrier>(found);
  if (name == "vkQueueSubmit") return replace<submit>(found);
  if (name == "vkWaitForFences") return replace<wait>(found);
  return replaced_for_memory(name, replaced_for_pipelines(name, found));
}

}  // namespace

StandIn& stand_in() { return *state; }
void reset_stand_in() { state.emplace(); }

}  // namespace tenon::test

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr"));
  return tenon::test::replaced(name, find(instance, name));
}
