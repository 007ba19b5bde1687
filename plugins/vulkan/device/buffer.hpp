// Pieces of the heap.
#pragma once

#include <tenon/plugin/device_memory.hpp>

#include "device/device.hpp"

namespace tenon::vulkan {

/// Part of a VkBuffer.
using Range = VkDescriptorBufferInfo;

/// It is also what the host holds of a value that stays on the device.
class Buffer final : public DeviceBuffer {
 public:
  Buffer(Device& device, uint64_t size, Memory kind)
      : device_(device), extent_(device.heap().take(size, kind)) {}
  /// Where kernels and the host both reach it at the least cost.
  Buffer(Device& device, uint64_t size)
      : Buffer(device, size, device.is_unified() ? Memory::Shared : Memory::Local) {}
  ~Buffer() override { device_.heap().give_back(extent_); }

  /// A buffer on the device, with the bytes that `fill` writes, ready for kernels to read.
  static std::unique_ptr<Buffer> upload(Device& device, uint64_t size,
                                        const std::function<void(std::byte*)>& fill);

  uint64_t size() const { return extent_.size; }
  Range range(uint64_t offset, uint64_t size) const {
    return {extent_.block->buffer.get(), extent_.offset + offset, size};
  }
  /// Equal for buffers that start at the same place, even one after the other.
  std::pair<uint64_t, uint64_t> place() const { return {extent_.block->serial, extent_.offset}; }

  /// Null for Memory::Local.
  std::byte* mapped() const {
    return extent_.block->mapped == nullptr ? nullptr : extent_.block->mapped + extent_.offset;
  }
  /// After the host writes the mapped bytes, and before it reads what the device wrote.
  void flush() const { synchronise(device_.api().vkFlushMappedMemoryRanges); }
  void invalidate() const { synchronise(device_.api().vkInvalidateMappedMemoryRanges); }

 private:
  void synchronise(PFN_vkFlushMappedMemoryRanges call) const;

  Device& device_;
  Extent extent_;
};

/// The ABI's copy.
void copy_rows(Device& device, const DeviceCopy& copy);

}  // namespace tenon::vulkan
