#include "device/commands.hpp"

#include <cstring>

namespace tenon::vulkan {
namespace {

struct Scope {
  VkPipelineStageFlags stage;
  VkAccessFlags reads;
  VkAccessFlags writes;
};

Scope scope_of(Party party) {
  constexpr Scope kTransfer = {VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
                               VK_ACCESS_TRANSFER_WRITE_BIT};
  constexpr Scope kKernels = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT,
                              VK_ACCESS_SHADER_WRITE_BIT};
  if (party == Party::Transfer) return kTransfer;
  if (party == Party::Kernels) return kKernels;
  if (party == Party::Host) {
    return {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, VK_ACCESS_HOST_WRITE_BIT};
  }
  return {kTransfer.stage | kKernels.stage, kTransfer.reads | kKernels.reads,
          kTransfer.writes | kKernels.writes};
}

}  // namespace

Commands::Commands(Device& device) : device_(device) {
  const Api& vk = device.api();
  auto pool = tagged<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = device.adapter().queue_family;
  pool_ =
      device.create(vk.vkCreateCommandPool, vk.vkDestroyCommandPool, pool, "making a command pool");
  begin();
}

void Commands::begin() {
  const Api& vk = device_.api();
  if (buffers_.size() < lanes_.size()) {
    lanes_[buffers_.size()] = {
        device_.create(vk.vkCreateFence, vk.vkDestroyFence,
                       tagged<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO),
                       "making a fence"),
        std::make_unique<Buffer>(device_, sizeof(uint32_t), Memory::Staging)};
  }
  auto info = tagged<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = pool_.get();
  info.commandBufferCount = 1;
  check(vk.vkAllocateCommandBuffers(device_.get(), &info, &buffers_.emplace_back()),
        "making a command buffer");
  const auto begin = tagged<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(vk.vkBeginCommandBuffer(get(), &begin), "recording commands");
}

void Commands::copy(const Range& from, const Range& to) {
  const VkBufferCopy range = {from.offset, to.offset, from.range};
  if (from.range != 0) device_.api().vkCmdCopyBuffer(get(), from.buffer, to.buffer, 1, &range);
}

void Commands::barrier(Party before, Party after) {
  const Scope source = scope_of(before);
  const Scope target = scope_of(after);
  auto memory = tagged<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  memory.srcAccessMask = source.writes;
  memory.dstAccessMask = target.reads | target.writes;
  device_.api().vkCmdPipelineBarrier(get(), source.stage, target.stage, 0, 1, &memory, 0, nullptr,
                                     0, nullptr);
}

void Commands::split() {
  end();
  begin();
}

void Commands::end() {
  const auto number = static_cast<uint32_t>(buffers_.size());
  const Range mark = lanes_[(number - 1) % lanes_.size()].mark->range(0, sizeof(number));
  barrier(Party::Device, Party::Device);
  device_.api().vkCmdFillBuffer(get(), mark.buffer, mark.offset, mark.range, number);
  barrier(Party::Device, Party::Host);
  check(device_.api().vkEndCommandBuffer(get()), "recording commands");
}

void Commands::submit(size_t index) {
  const Lane& lane = lanes_[index % lanes_.size()];
  std::memset(lane.mark->mapped(), 0, sizeof(uint32_t));
  lane.mark->flush();
  device_.submit(buffers_[index], lane.fence.get());
}

void Commands::finish(size_t index) {
  const Lane& lane = lanes_[index % lanes_.size()];
  device_.wait(lane.fence.get());
  lane.mark->invalidate();
  uint32_t number = 0;
  std::memcpy(&number, lane.mark->mapped(), sizeof(number));
  if (number == index + 1) return;
  device_.lose(
      "the driver reported work as done that did not finish; its watchdog may have ended "
      "it, which a lower submission_size avoids");
}

bool Commands::run(const std::function<bool()>& should_stop) {
  size_t submitted = 0;
  size_t finished = 0;
  try {
    while (submitted < buffers_.size() && (submitted == 0 || !should_stop || !should_stop())) {
      submit(submitted);
      if (++submitted - finished == lanes_.size()) finish(finished++);
    }
    while (finished < submitted) finish(finished++);
  } catch (...) {
    for (; finished < submitted; ++finished) {
      device_.abandon(lanes_[finished % lanes_.size()].fence.get());
    }
    throw;
  }
  return submitted == buffers_.size();
}

}  // namespace tenon::vulkan
