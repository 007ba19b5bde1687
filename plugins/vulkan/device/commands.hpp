// Commands that are recorded once, as one or more submissions, and may then run any number of
// times.
#pragma once

#include <array>

#include "device/buffer.hpp"

namespace tenon::vulkan {

/// Who touches memory on one side of a barrier.
enum class Party { Transfer, Kernels, Device, Host };

/// One thread at a time. It has a pool of its own, so that recording needs no lock.
class Commands {
 public:
  /// Begins recording.
  explicit Commands(Device& device);

  /// The submission that is being recorded.
  VkCommandBuffer get() const { return buffers_.back(); }
  void copy(const Range& from, const Range& to);
  /// What `before` has written so far is visible to `after`.
  void barrier(Party before, Party after);
  /// Begins the next submission, after a barrier.
  void split();
  /// Makes all that was written visible to the host and to later commands.
  void end();

  /// Returns when the device has finished. False if it left submissions out because `should_stop`
  /// said so.
  bool run(const std::function<bool()>& should_stop = {});

 private:
  /// Two submissions are in flight, so that the device never waits for the host. Each ends by
  /// writing its number to its lane's mark: some drivers signal the fence of work that they killed.
  struct Lane {
    Owned<VkFence> fence;
    std::unique_ptr<Buffer> mark;
  };

  void begin();
  void submit(size_t index);
  void finish(size_t index);

  Device& device_;
  std::array<Lane, 2> lanes_;
  Owned<VkCommandPool> pool_;
  std::vector<VkCommandBuffer> buffers_;
};

}  // namespace tenon::vulkan
