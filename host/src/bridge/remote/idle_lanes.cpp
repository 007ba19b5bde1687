#include "bridge/remote/idle_lanes.hpp"

#include <thread>

#include "platform/background_thread.hpp"

namespace tenon {
namespace {

constexpr std::chrono::seconds kIdleLaneLifetime(3);
constexpr std::chrono::milliseconds kIdleLanePoll(500);
constexpr size_t kLargestLaneKept = size_t{4} << 20U;

}  // namespace

std::unique_ptr<Lane> IdleLanes::take() {
  const std::lock_guard lock(mutex_);
  if (lanes_.empty()) return nullptr;
  std::unique_ptr<Lane> lane = std::move(lanes_.back());
  lanes_.pop_back();
  return lane;
}

void IdleLanes::put(std::unique_ptr<Lane> lane) {
  const std::lock_guard lock(mutex_);
  lane->idle_since = std::chrono::steady_clock::now();
  lanes_.push_back(std::move(lane));
  if (watched_ || surplus() == 0) return;
  // Nothing joins it, so a forked child, which lacks the thread, has nothing to wait for.
  watched_ = start_background_thread("tenon-lanes", [weak = weak_from_this()] {
    for (bool more = true; more;) {
      std::this_thread::sleep_for(kIdleLanePoll);
      const std::shared_ptr<IdleLanes> lanes = weak.lock();
      more = lanes != nullptr && lanes->close_expired();
    }
  });
}

size_t IdleLanes::surplus() const {
  if (lanes_.empty()) return 0;
  const Lane& newest = *lanes_.back();
  return lanes_.size() - (newest.inputs.size + newest.outputs.size <= kLargestLaneKept ? 1 : 0);
}

bool IdleLanes::close_expired() {
  const auto used_before = std::chrono::steady_clock::now() - kIdleLaneLifetime;
  while (true) {
    std::unique_ptr<Lane> expired;  // unmapped outside the lock, so that no run waits for that
    const std::lock_guard lock(mutex_);
    if (surplus() == 0) return watched_ = false;
    if (lanes_.front()->idle_since > used_before) return true;
    expired = std::move(lanes_.front());
    lanes_.erase(lanes_.begin());
  }
}

}  // namespace tenon
