// One logical device and its queue, shared by all of a backend's delegates.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "device/selection.hpp"

namespace tenon::vulkan {

class Device;

/// Owns one object of a device.
template <class Handle>
class Owned {
 public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(Device& device, Handle handle, Destroy destroy)
      : device_(&device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned();

  const Handle& get() const { return handle_; }

 private:
  Device* device_ = nullptr;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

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
  bool is_fp16() const { return limits_.element_bytes == 2; }
  /// Whether the host writes the device's own memory, with no staging copy.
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

  /// Counts against the memory limit; raises OutOfMemory past it.
  void reserve(uint64_t bytes);
  void release(uint64_t bytes) { reserved_ -= bytes; }

  /// Submits, and waits for `fence`. Raises DeviceLost, now and ever after, if the device is lost
  /// or the deadline passes.
  void run(VkCommandBuffer commands, VkFence fence);

  /// Whether a wait gave up on work, which may still be using any of the device's objects.
  bool has_overdue_work() const { return overdue_; }
  /// Destroys an object at close, if the overdue work has ended by then.
  void destroy_later(std::function<void()> destroy);

 private:
  void read_limits(const Settings& settings);
  bool finish_overdue_work();

  std::unique_ptr<Instance> instance_;
  Adapter adapter_;
  uint64_t deadline_ms_;
  Limits limits_;
  VkPhysicalDeviceMemoryProperties memory_ = {};
  bool unified_ = false;
  VkDevice device_ = VK_NULL_HANDLE;
  std::atomic<uint64_t> reserved_ = 0;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> overdue_ = false;

  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;

  std::mutex overdue_mutex_;
  std::vector<VkFence> overdue_fences_;
  std::vector<std::function<void()>> deferred_;
};

template <class Handle>
Owned<Handle>::~Owned() {
  if (handle_ == VK_NULL_HANDLE) return;
  const auto destroy = [call = destroy_, device = device_->get(), handle = handle_] {
    call(device, handle, nullptr);
  };
  if (device_->has_overdue_work()) {
    device_->destroy_later(destroy);
  } else {
    destroy();
  }
}

}  // namespace tenon::vulkan
