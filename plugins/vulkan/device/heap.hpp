// The device's allocations, each cut into many buffers: a driver may allow only 4096 of them.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>

#include "device/owned.hpp"

namespace tenon::vulkan {

enum class Memory {
  /// The device's own, for kernels alone.
  Local,
  /// The device's own, mapped and cached. Only where memory is unified.
  Shared,
  /// The host's, for transfers. It does not count against the limit.
  Staging,
};

/// One allocation, and one buffer over all of it.
struct Block {
  Memory kind = Memory::Local;
  /// Never the same twice, as a handle may be.
  uint64_t serial = 0;
  uint64_t size = 0;
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  std::byte* mapped = nullptr;
  bool is_coherent = true;
  /// Sizes by offset.
  std::map<uint64_t, uint64_t> gaps;

  bool is_idle() const { return gaps.size() == 1 && gaps.begin()->second == size; }
};

struct Extent {
  Block* block = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// Safe to use from any thread.
class Heap {
 public:
  explicit Heap(Device& device) : device_(device) {}

  /// Raises OutOfMemory, and names the limit.
  Extent take(uint64_t size, Memory kind);
  void give_back(const Extent& extent);

 private:
  Block& add_block(uint64_t size, Memory kind);
  /// Frees idle blocks, the newest first, until at most this many bytes are idle.
  void trim(uint64_t most_idle);

  Device& device_;
  std::mutex mutex_;
  std::list<Block> blocks_;
  uint64_t serial_ = 0;
};

}  // namespace tenon::vulkan
