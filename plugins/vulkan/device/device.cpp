#include "device/device.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

constexpr uint64_t kNanosecondsPerMs = 1'000'000;
/// How long close waits for work that missed its deadline.
constexpr uint64_t kGraceMs = 5000;
/// Kernels address elements with 32-bit signed integers.
constexpr uint64_t kAddressableBytes = 2047 * kMiB;
/// lavapipe silently leaves a thread's loops after 65535 iterations in all.
constexpr int64_t kLavapipeLoopSteps = 65000;

VkPhysicalDevice16BitStorageFeatures no_16_bit_features() {
  return tagged<VkPhysicalDevice16BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
}

bool has_16_bit_storage(const Api& vk, VkPhysicalDevice handle) {
  auto storage = no_16_bit_features();
  auto features = tagged<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  features.pNext = &storage;
  vk.vkGetPhysicalDeviceFeatures2(handle, &features);
  return storage.storageBuffer16BitAccess == VK_TRUE;
}

}  // namespace

Device::Device(const Settings& settings, Logger log)
    : instance_(std::make_unique<Instance>(settings.validation, log)),
      adapter_(select_adapter(*instance_, settings)),
      deadline_ms_(settings.deadline_ms) {
  read_limits(settings);

  const float priority = 1;
  auto queue = tagged<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = adapter_.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto storage = no_16_bit_features();
  if (settings.fp16 && has_16_bit_storage(api(), adapter_.handle)) {
    storage.storageBuffer16BitAccess = VK_TRUE;
    limits_.element_bytes = 2;
  } else if (settings.fp16) {
    log.warning(std::string(adapter_.properties.deviceName) +
                " has no 16-bit storage, so precision stays fp32");
  }
  auto info = tagged<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &storage;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  check(api().vkCreateDevice(adapter_.handle, &info, nullptr, &device_), "opening the device");
  api().vkGetDeviceQueue(device_, adapter_.queue_family, 0, &queue_);
}

Device::~Device() {
  if (!finish_overdue_work()) {
    // Destroying a busy device would block, or free what it is using. It goes with the process.
    instance_.release()->stop_logging();
    return;
  }
  for (const auto& destroy : deferred_) destroy();
  api().vkDestroyDevice(device_, nullptr);
}

void Device::read_limits(const Settings& settings) {
  auto allocation = tagged<VkPhysicalDeviceMaintenance3Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  auto all = tagged<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  all.pNext = &allocation;
  api().vkGetPhysicalDeviceProperties2(adapter_.handle, &all);

  const VkPhysicalDeviceLimits& stated = adapter_.properties.limits;
  limits_.max_allocation_bytes = std::min(allocation.maxMemoryAllocationSize, kAddressableBytes);
  limits_.max_binding_bytes = stated.maxStorageBufferRange;
  limits_.binding_alignment = std::max<uint64_t>(
      {stated.minStorageBufferOffsetAlignment, stated.minUniformBufferOffsetAlignment, 64});
  limits_.max_groups = stated.maxComputeWorkGroupCount[0];
  limits_.max_threads = static_cast<int>(
      std::min(stated.maxComputeWorkGroupInvocations, stated.maxComputeWorkGroupSize[0]));
  limits_.shared_bytes = static_cast<int>(stated.maxComputeSharedMemorySize);
  limits_.software = adapter_.is_software();
  if (adapter_.properties.vendorID == VK_VENDOR_ID_MESA) {
    limits_.max_loop_steps = kLavapipeLoopSteps;
  }

  api().vkGetPhysicalDeviceMemoryProperties(adapter_.handle, &memory_);
  // A discrete card's host-visible window is small or slow to read, so it counts as staged.
  const bool discrete = adapter_.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  const VkMemoryPropertyFlags mappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  for (uint32_t i = 0; i < memory_.memoryTypeCount; ++i) {
    const VkMemoryType& type = memory_.memoryTypes[i];
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) continue;
    limits_.memory_bytes = std::max(limits_.memory_bytes, memory_.memoryHeaps[type.heapIndex].size);
  }
  for (uint32_t i = 0; i < memory_.memoryTypeCount; ++i) {
    const VkMemoryType& type = memory_.memoryTypes[i];
    const VkMemoryPropertyFlags wanted = mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    unified_ |= !discrete && (type.propertyFlags & wanted) == wanted &&
                memory_.memoryHeaps[type.heapIndex].size == limits_.memory_bytes;
  }

  limits_.memory_name = "the device's memory";
  if (settings.memory_limit_bytes != 0 && settings.memory_limit_bytes < limits_.memory_bytes) {
    limits_.memory_bytes = settings.memory_limit_bytes;
    limits_.memory_name = "memory_limit_mb";
  }
  limits_.memory_name += " (" + size_text(limits_.memory_bytes) + ")";
}

void Device::reserve(uint64_t bytes) {
  uint64_t held = reserved_;
  do {
    if (held + bytes > limits_.memory_bytes) {
      raise(Code::OutOfMemory, size_text(bytes) + " on top of the " + size_text(held) +
                                   " in use is past " + limits_.memory_name);
    }
  } while (!reserved_.compare_exchange_weak(held, held + bytes));
}

void Device::run(VkCommandBuffer commands, VkFence fence) {
  if (lost_) raise(Code::DeviceLost, "the device was lost in an earlier run");
  check(api().vkResetFences(device_, 1, &fence), "resetting a fence");
  auto submission = tagged<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  submission.commandBufferCount = 1;
  submission.pCommandBuffers = &commands;
  VkResult result = VK_SUCCESS;
  {
    const std::lock_guard lock(queue_mutex_);
    result = api().vkQueueSubmit(queue_, 1, &submission, fence);
  }
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  check(result, "submitting work");

  const uint64_t timeout = deadline_ms_ == 0 ? UINT64_MAX : deadline_ms_ * kNanosecondsPerMs;
  result = api().vkWaitForFences(device_, 1, &fence, VK_TRUE, timeout);
  if (result == VK_SUCCESS) return;
  lost_ = true;
  {
    const std::lock_guard lock(overdue_mutex_);
    overdue_ = true;
    overdue_fences_.push_back(fence);
  }
  raise(Code::DeviceLost,
        result == VK_TIMEOUT
            ? "the device did not finish within deadline_ms (" + std::to_string(deadline_ms_) + ")"
            : "the device was lost during a run (VkResult " + std::to_string(result) + ")");
}

void Device::destroy_later(std::function<void()> destroy) {
  const std::lock_guard lock(overdue_mutex_);
  deferred_.push_back(std::move(destroy));
}

bool Device::finish_overdue_work() {
  if (overdue_fences_.empty()) return true;
  const VkResult result =
      api().vkWaitForFences(device_, static_cast<uint32_t>(overdue_fences_.size()),
                            overdue_fences_.data(), VK_TRUE, kGraceMs * kNanosecondsPerMs);
  return result == VK_SUCCESS || result == VK_ERROR_DEVICE_LOST;
}

}  // namespace tenon::vulkan
