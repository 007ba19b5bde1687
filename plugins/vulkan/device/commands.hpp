// A command buffer that is recorded once and may then run any number of times.
#pragma once

#include "device/device.hpp"

namespace tenon::vulkan {

/// Who touches memory on one side of a barrier.
enum class Party { Transfer, Kernels, Host };

/// One thread at a time. It has a pool of its own, so that recording needs no lock.
class Commands {
 public:
  /// Begins recording.
  explicit Commands(Device& device);

  VkCommandBuffer get() const { return buffer_; }
  void copy(VkBuffer from, VkBuffer to, uint64_t offset, uint64_t size);
  /// What `before` has written so far is visible to `after`.
  void barrier(Party before, Party after);
  void end();

  void run() { device_.run(buffer_, fence_.get()); }

 private:
  Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
};

}  // namespace tenon::vulkan
