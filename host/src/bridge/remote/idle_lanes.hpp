// The lanes to a worker that no call is using.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "bridge/remote/wire.hpp"
#include "platform/channel.hpp"
#include "platform/shared_memory.hpp"

namespace tenon {

/// The host's end of a socket that carries one call at a time. Closing it ends the worker's thread.
struct Lane {
  Channel channel;
  /// For tensors. The worker cannot write to the first.
  SharedMemory inputs = {};
  SharedMemory outputs = {};
  /// The ids of the blocks that the worker has mapped, each with its slot; the last used first.
  std::vector<std::pair<uint64_t, int64_t>> blocks = {};
  WireWriter order = {};
  Message report = {};
  std::chrono::steady_clock::time_point idle_since = {};
};

/// Closes the lanes that a burst of calls left behind, a few seconds after their last use. One lane
/// stays, unless its memory is large. A thread does this, and runs only while there is a lane to
/// close. Thread-safe.
class IdleLanes : public std::enable_shared_from_this<IdleLanes> {
 public:
  /// The one that was used last, since its caches are the warmest; null if there is none.
  std::unique_ptr<Lane> take();
  void put(std::unique_ptr<Lane> lane);

 private:
  /// How many, from the oldest, should not be kept for good.
  size_t surplus() const;
  /// Whether there is more to close later.
  bool close_expired();

  std::mutex mutex_;
  /// The oldest first.
  std::vector<std::unique_ptr<Lane>> lanes_;
  bool watched_ = false;
};

}  // namespace tenon
