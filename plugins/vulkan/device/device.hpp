// One logical device and its queue, shared by all of a backend's delegates.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>

#include "device/heap.hpp"
#include "device/selection.hpp"

namespace tenon::vulkan {

/// Safe to use from any thread.
class Device {
 public:
  Device(const Settings& settings, Logger log);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Api& api() const { return instance_->api(); }
  Instance& instance() const { return *instance_; }
  VkDevice get() const { return device_; }
  const Adapter& adapter() const { return adapter_; }
  const Limits& limits() const { return limits_; }
  const VkPhysicalDeviceMemoryProperties& memory() const { return memory_; }
  Heap& heap() { return *heap_; }
  /// Whether the host reads and writes the device's own memory at full speed, with no staging copy.
  bool is_unified() const { return unified_; }

  template <class Handle, class Info>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       typename Owned<Handle>::Destroy destroy, const Info& info,
                       const char* doing) {
    Handle handle = VK_NULL_HANDLE;
    check(make(device_, &info, nullptr, &handle), doing);
    return {*this, handle, destroy};
  }

  /// Raises DeviceLost if it was lost earlier, or opened by the process that forked this one.
  void require_usable() const;
  /// These raise DeviceLost, now and ever after, if the device is lost or the deadline passes.
  void submit(VkCommandBuffer commands, VkFence fence);
  void wait(VkFence fence);
  [[noreturn]] void lose(const std::string& why);
  /// Nobody will wait for this work, which may still be using any of the device's objects. They
  /// are destroyed at close, if it has ended by then.
  void abandon(VkFence fence);

 private:
  friend void retire(Device& device, const std::function<void(VkDevice)>& destroy);

  /// A child has the driver's memory, but none of its threads.
  bool is_inherited() const;
  void read_limits(const Settings& settings);
  void read_memory(const Settings& settings);
  bool finish_overdue_work();

  pid_t process_;
  std::unique_ptr<Instance> instance_;
  Adapter adapter_;
  uint64_t deadline_ms_;
  Limits limits_;
  VkPhysicalDeviceMemoryProperties memory_ = {};
  bool unified_ = false;
  VkDevice device_ = VK_NULL_HANDLE;
  std::unique_ptr<Heap> heap_ = std::make_unique<Heap>(*this);
  std::atomic<bool> lost_ = false;

  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;

  std::mutex overdue_mutex_;
  std::vector<VkFence> overdue_fences_;
  std::vector<std::function<void(VkDevice)>> deferred_;
};

}  // namespace tenon::vulkan
