// Blocks of memory, which their owners divide up.
#pragma once

#include <cstddef>

#include "device/device.hpp"

namespace tenon::vulkan {

enum class Memory {
  /// The device's own, for kernels alone.
  Local,
  /// The device's own and mapped. Only where memory is unified.
  Shared,
  /// The host's, for transfers. It does not count against the limit.
  Staging,
};

/// Part of a buffer.
using Range = VkDescriptorBufferInfo;

class Buffer {
 public:
  Buffer(Device& device, uint64_t size, Memory kind);

  /// A buffer on the device, with the bytes that `fill` writes, ready for kernels to read.
  static std::unique_ptr<Buffer> upload(Device& device, uint64_t size,
                                        const std::function<void(std::byte*)>& fill);

  VkBuffer get() const { return buffer_.get(); }
  uint64_t size() const { return size_; }
  /// Null for Memory::Local.
  std::byte* mapped() const { return mapped_; }

 private:
  struct Release {
    uint64_t bytes;
    void operator()(Device* device) const { device->release(bytes); }
  };

  uint64_t size_;
  std::unique_ptr<Device, Release> reservation_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  std::byte* mapped_ = nullptr;
};

}  // namespace tenon::vulkan
