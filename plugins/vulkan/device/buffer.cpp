#include "device/buffer.hpp"

#include "device/commands.hpp"

namespace tenon::vulkan {
namespace {

/// Vulkan orders the types so that the first with the wanted flags is the best.
uint32_t memory_type_for(const Device& device, Memory kind, uint32_t allowed_types) {
  VkMemoryPropertyFlags needed = 0;
  VkMemoryPropertyFlags liked = 0;
  if (kind != Memory::Staging) needed |= VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  if (kind != Memory::Local) {
    needed |= VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    liked = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;  // reading outputs is very slow without it
  }
  for (const VkMemoryPropertyFlags flags : {needed | liked, needed}) {
    for (uint32_t type = 0; type < device.memory().memoryTypeCount; ++type) {
      const bool allowed = (allowed_types >> type & 1) != 0;
      if (allowed && (device.memory().memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  raise(Code::Failed, "the device has no memory type for storage buffers");
}

}  // namespace

Buffer::Buffer(Device& device, uint64_t size, Memory kind)
    : size_(size), reservation_(nullptr, Release{size}) {
  const Api& vk = device.api();
  if (size > device.limits().max_allocation_bytes) {
    raise(Code::OutOfMemory, size_text(size) + " is past the device's largest allocation (" +
                                 size_text(device.limits().max_allocation_bytes) + ")");
  }
  if (kind != Memory::Staging) {
    device.reserve(size);
    reservation_.reset(&device);
  }

  auto info = tagged<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (kind != Memory::Staging) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  }
  buffer_ = device.create(vk.vkCreateBuffer, vk.vkDestroyBuffer, info, "making a buffer");

  VkMemoryRequirements needs = {};
  vk.vkGetBufferMemoryRequirements(device.get(), get(), &needs);
  auto allocation = tagged<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = needs.size;
  allocation.memoryTypeIndex = memory_type_for(device, kind, needs.memoryTypeBits);
  memory_ = device.create(vk.vkAllocateMemory, vk.vkFreeMemory, allocation,
                          ("allocating " + size_text(size)).c_str());
  check(vk.vkBindBufferMemory(device.get(), get(), memory_.get(), 0), "binding memory");

  if (kind == Memory::Local) return;
  void* address = nullptr;
  check(vk.vkMapMemory(device.get(), memory_.get(), 0, VK_WHOLE_SIZE, 0, &address),
        "mapping memory");
  mapped_ = static_cast<std::byte*>(address);
}

std::unique_ptr<Buffer> Buffer::upload(Device& device, uint64_t size,
                                       const std::function<void(std::byte*)>& fill) {
  auto buffer =
      std::make_unique<Buffer>(device, size, device.is_unified() ? Memory::Shared : Memory::Local);
  if (device.is_unified()) {
    fill(buffer->mapped());
    return buffer;
  }
  const Buffer staging(device, size, Memory::Staging);
  fill(staging.mapped());
  Commands commands(device);
  commands.copy(staging.get(), buffer->get(), 0, size);
  commands.barrier(Party::Transfer, Party::Kernels);
  commands.end();
  commands.run();
  return buffer;
}

}  // namespace tenon::vulkan
