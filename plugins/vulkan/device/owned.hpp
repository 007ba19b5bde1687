// The owner of a Vulkan handle.
#pragma once

#include <functional>
#include <utility>

#include "device/api.hpp"

namespace tenon::vulkan {

class Device;

/// Calls `destroy` now, later or never, as the state of the device allows.
void retire(Device& device, const std::function<void(VkDevice)>& destroy);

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
  ~Owned() {
    if (handle_ == VK_NULL_HANDLE) return;
    retire(*device_,
           [call = destroy_, handle = handle_](VkDevice device) { call(device, handle, nullptr); });
  }

  const Handle& get() const { return handle_; }

 private:
  Device* device_ = nullptr;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

}  // namespace tenon::vulkan
