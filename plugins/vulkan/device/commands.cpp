#include "device/commands.hpp"

namespace tenon::vulkan {
namespace {

struct Scope {
  VkPipelineStageFlags stage;
  VkAccessFlags reads;
  VkAccessFlags writes;
};

Scope scope_of(Party party) {
  if (party == Party::Transfer) {
    return {VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
            VK_ACCESS_TRANSFER_WRITE_BIT};
  }
  if (party == Party::Kernels) {
    return {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT, VK_ACCESS_SHADER_WRITE_BIT};
  }
  return {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, VK_ACCESS_HOST_WRITE_BIT};
}

}  // namespace

Commands::Commands(Device& device) : device_(device) {
  const Api& vk = device.api();
  auto pool = tagged<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = device.adapter().queue_family;
  pool_ =
      device.create(vk.vkCreateCommandPool, vk.vkDestroyCommandPool, pool, "making a command pool");
  fence_ = device.create(vk.vkCreateFence, vk.vkDestroyFence,
                         tagged<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO),
                         "making a fence");

  auto info = tagged<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = pool_.get();
  info.commandBufferCount = 1;
  check(vk.vkAllocateCommandBuffers(device.get(), &info, &buffer_), "making a command buffer");
  const auto begin = tagged<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(vk.vkBeginCommandBuffer(buffer_, &begin), "recording commands");
}

void Commands::copy(VkBuffer from, VkBuffer to, uint64_t offset, uint64_t size) {
  const VkBufferCopy range = {offset, offset, size};
  if (size != 0) device_.api().vkCmdCopyBuffer(buffer_, from, to, 1, &range);
}

void Commands::barrier(Party before, Party after) {
  const Scope source = scope_of(before);
  const Scope target = scope_of(after);
  auto memory = tagged<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  memory.srcAccessMask = source.writes;
  memory.dstAccessMask = target.reads | target.writes;
  device_.api().vkCmdPipelineBarrier(buffer_, source.stage, target.stage, 0, 1, &memory, 0, nullptr,
                                     0, nullptr);
}

void Commands::end() { check(device_.api().vkEndCommandBuffer(buffer_), "recording commands"); }

}  // namespace tenon::vulkan
