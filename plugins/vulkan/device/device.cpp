#include "device/device.hpp"

#include <unistd.h>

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

/// In millions of multiply-adds. Each is meant to be under a tenth of a second on the slowest
/// devices of its kind, where watchdogs allow half a second or more.
int64_t usual_submission_size(const Adapter& adapter) {
  if (adapter.is_software()) return 250;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 8000 : 1000;
}

}  // namespace

Device::Device(const Settings& settings, Logger log)
    : process_(getpid()),
      instance_(std::make_unique<Instance>(settings.validation, log)),
      adapter_(select_adapter(*instance_, settings)),
      deadline_ms_(settings.deadline_ms) {
  read_limits(settings);
  read_memory(settings);

  const float priority = 1;
  auto queue = tagged<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = adapter_.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  const char* const float_controls = VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME;
  auto info = tagged<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = adapter_.preserves_special_values ? 1 : 0;
  info.ppEnabledExtensionNames = &float_controls;
  check(api().vkCreateDevice(adapter_.handle, &info, nullptr, &device_), "opening the device");
  api().vkGetDeviceQueue(device_, adapter_.queue_family, 0, &queue_);
  if (!adapter_.preserves_special_values) {
    log.warning(
        std::string(adapter_.properties.deviceName) +
        " cannot be asked to preserve NaNs and infinities, so answers with those may differ");
  }
}

Device::~Device() {
  heap_.reset();
  if (is_inherited() || !finish_overdue_work()) {
    // Destroying a busy device would block, or free what it is using. It goes with the process.
    instance_.release()->stop_logging();
    return;
  }
  for (const auto& destroy : deferred_) destroy(device_);
  api().vkDestroyDevice(device_, nullptr);
}

void Device::read_limits(const Settings& settings) {
  const VkPhysicalDeviceLimits& stated = adapter_.properties.limits;
  limits_.binding_alignment =
      std::max<uint64_t>({stated.minStorageBufferOffsetAlignment,
                          stated.minUniformBufferOffsetAlignment, stated.nonCoherentAtomSize, 64});
  limits_.max_allocation_bytes = std::min(adapter_.max_allocation_bytes, kAddressableBytes);
  limits_.max_allocation_bytes -= limits_.max_allocation_bytes % limits_.binding_alignment;
  limits_.max_binding_bytes = stated.maxStorageBufferRange;
  limits_.max_groups = stated.maxComputeWorkGroupCount[0];
  limits_.max_threads = static_cast<int>(
      std::min(stated.maxComputeWorkGroupInvocations, stated.maxComputeWorkGroupSize[0]));
  limits_.shared_bytes = static_cast<int>(stated.maxComputeSharedMemorySize);
  limits_.software = adapter_.is_software();
  // No GPU has measured them, and there a subgroup's size may differ from kernel to kernel.
  if (limits_.software) limits_.shuffle_lanes = static_cast<int>(adapter_.shuffle_lanes);
  if (adapter_.properties.vendorID == VK_VENDOR_ID_MESA) {
    limits_.max_loop_steps = kLavapipeLoopSteps;
  }
  limits_.fp16 = settings.fp16;
  limits_.submission_work =
      1'000'000 *
      (settings.submission_size != 0 ? settings.submission_size : usual_submission_size(adapter_));
}

void Device::read_memory(const Settings& settings) {
  api().vkGetPhysicalDeviceMemoryProperties(adapter_.handle, &memory_);
  const Span<VkMemoryType> types(memory_.memoryTypes, memory_.memoryTypeCount);
  for (const VkMemoryType& type : types) {
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) continue;
    limits_.memory_bytes = std::max(limits_.memory_bytes, memory_.memoryHeaps[type.heapIndex].size);
  }
  // A discrete card's host-visible window is small or slow to read, and so is uncached memory.
  const bool discrete = adapter_.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  constexpr VkMemoryPropertyFlags kShared = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                            VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  unified_ = !discrete && std::any_of(types.begin(), types.end(), [&](const VkMemoryType& type) {
    return (type.propertyFlags & kShared) == kShared &&
           memory_.memoryHeaps[type.heapIndex].size == limits_.memory_bytes;
  });

  limits_.memory_name = "the device's memory";
  if (settings.memory_limit_bytes != 0 && settings.memory_limit_bytes < limits_.memory_bytes) {
    limits_.memory_bytes = settings.memory_limit_bytes;
    limits_.memory_name = "memory_limit_mb";
  }
  limits_.memory_name += " (" + size_text(limits_.memory_bytes) + ")";
}

bool Device::is_inherited() const { return getpid() != process_; }

void Device::require_usable() const {
  if (is_inherited()) {
    raise(Code::DeviceLost,
          "the device was opened before this process was forked, and only the parent can use it; "
          R"(load the model after the fork, or set "isolation": "process" for this backend)");
  }
  if (lost_) raise(Code::DeviceLost, "the device was lost in an earlier run");
}

void Device::submit(VkCommandBuffer commands, VkFence fence) {
  require_usable();
  check(api().vkResetFences(device_, 1, &fence), "resetting a fence");
  auto submission = tagged<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  submission.commandBufferCount = 1;
  submission.pCommandBuffers = &commands;
  const std::lock_guard lock(queue_mutex_);
  const VkResult result = api().vkQueueSubmit(queue_, 1, &submission, fence);
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  check(result, "submitting work");
}

void Device::wait(VkFence fence) {
  const uint64_t timeout = deadline_ms_ == 0 ? UINT64_MAX : deadline_ms_ * kNanosecondsPerMs;
  const VkResult result = api().vkWaitForFences(device_, 1, &fence, VK_TRUE, timeout);
  if (result == VK_SUCCESS) return;
  abandon(fence);
  lose(result == VK_TIMEOUT
           ? "the device did not finish within deadline_ms (" + std::to_string(deadline_ms_) + ")"
           : "the device was lost during a run (VkResult " + std::to_string(result) + ")");
}

void Device::lose(const std::string& why) {
  lost_ = true;
  raise(Code::DeviceLost, why);
}

void Device::abandon(VkFence fence) {
  lost_ = true;
  const std::lock_guard lock(overdue_mutex_);
  overdue_fences_.push_back(fence);
}

bool Device::finish_overdue_work() {
  if (overdue_fences_.empty()) return true;
  const VkResult result =
      api().vkWaitForFences(device_, static_cast<uint32_t>(overdue_fences_.size()),
                            overdue_fences_.data(), VK_TRUE, kGraceMs * kNanosecondsPerMs);
  return result == VK_SUCCESS || result == VK_ERROR_DEVICE_LOST;
}

void retire(Device& device, const std::function<void(VkDevice)>& destroy) {
  if (device.is_inherited()) return;
  {
    const std::lock_guard lock(device.overdue_mutex_);
    if (!device.overdue_fences_.empty()) return device.deferred_.push_back(destroy);
  }
  destroy(device.get());
}

}  // namespace tenon::vulkan
