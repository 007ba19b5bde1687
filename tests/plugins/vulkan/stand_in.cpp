#include "stand_in.hpp"

#include <dlfcn.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace tenon::test {
namespace {

std::optional<StandIn> state(std::in_place);

/// The real function that `replacement` stands for.
template <auto replacement>
decltype(replacement) real = nullptr;

VkResult list_devices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  if (std::getenv(kHideDevices) == nullptr) return real<list_devices>(instance, count, devices);
  *count = 0;
  return VK_SUCCESS;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real<get_properties>(device, properties);
  VkPhysicalDeviceLimits& limits = properties->limits;
  if (state->looks_discrete) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (state->max_storage_range != 0) limits.maxStorageBufferRange = state->max_storage_range;
  if (state->max_groups != 0) limits.maxComputeWorkGroupCount[0] = state->max_groups;
  if (state->least_limits) {
    limits.maxComputeWorkGroupInvocations = 128;
    limits.maxComputeSharedMemorySize = 16384;
  }
}

// The plugin chains exactly one struct to each of these two queries.
void get_more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real<get_more_properties>(device, properties);
  auto* more = static_cast<VkPhysicalDeviceMaintenance3Properties*>(properties->pNext);
  if (state->max_allocation != 0) more->maxMemoryAllocationSize = state->max_allocation;
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  real<get_features>(device, features);
  auto* storage = static_cast<VkPhysicalDevice16BitStorageFeatures*>(features->pNext);
  if (state->lacks_fp16) storage->storageBuffer16BitAccess = VK_FALSE;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  ++state->allocations;
  state->allocated_bytes += info->allocationSize;
  state->largest_allocation = std::max(state->largest_allocation.load(), info->allocationSize);
  return real<allocate>(device, info, callbacks, memory);
}

VkResult compile(VkDevice device, VkPipelineCache cache, uint32_t count,
                 const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* callbacks,
                 VkPipeline* pipelines) {
  ++state->pipelines;
  return real<compile>(device, cache, count, infos, callbacks, pipelines);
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
  ++state->submissions;
  return real<submit>(queue, count, infos, fence);
}

VkResult wait(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
              uint64_t timeout) {
  if (state->hangs) return VK_TIMEOUT;
  const VkResult result = real<wait>(device, count, fences, all, timeout);
  return state->loses_device ? VK_ERROR_DEVICE_LOST : result;
}

template <auto replacement>
PFN_vkVoidFunction replace(PFN_vkVoidFunction found) {
  real<replacement> = reinterpret_cast<decltype(replacement)>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(replacement);
}

PFN_vkVoidFunction replaced(std::string_view name, PFN_vkVoidFunction found) {
  if (name == "vkEnumeratePhysicalDevices") return replace<list_devices>(found);
  if (name == "vkGetPhysicalDeviceProperties") return replace<get_properties>(found);
  if (name == "vkGetPhysicalDeviceProperties2") return replace<get_more_properties>(found);
  if (name == "vkGetPhysicalDeviceFeatures2") return replace<get_features>(found);
  if (name == "vkAllocateMemory") return replace<allocate>(found);
  if (name == "vkCreateComputePipelines") return replace<compile>(found);
  if (name == "vkBeginCommandBuffer") return replace<begin_recording>(found);
  if (name == "vkCmdDispatch") return replace<dispatch>(found);
  if (name == "vkCmdCopyBuffer") return replace<copy>(found);
  if (name == "vkCmdPipelineBarrier") return replace<barrier>(found);
  if (name == "vkQueueSubmit") return replace<submit>(found);
  if (name == "vkWaitForFences") return replace<wait>(found);
  return found;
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
