// A routine's placements that can serve new shapes.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace tenon {

struct Placement;

/// A routine needs several: a dimension of 0 or 1 often changes what the rewrites do.
/// Safe to use from any thread.
class PlacementList {
 public:
  using Placements = std::vector<std::shared_ptr<const Placement>>;

  /// The one used last comes first.
  Placements all() const {
    const std::lock_guard lock(mutex_);
    return placements_;
  }

  /// Adds it if it is new.
  void move_to_front(const std::shared_ptr<const Placement>& placement) {
    constexpr size_t kMostPlacements = 16;
    std::shared_ptr<const Placement> dropped;  // outside the lock, since that calls into plugins
    const std::lock_guard lock(mutex_);
    std::erase(placements_, placement);
    placements_.insert(placements_.begin(), placement);
    if (placements_.size() <= kMostPlacements) return;
    dropped = std::move(placements_.back());
    placements_.pop_back();
  }

  /// Set once a weight that was folded from shapes has turned out to differ between them.
  std::atomic<bool> weights_vary = false;

 private:
  mutable std::mutex mutex_;
  Placements placements_;
};

}  // namespace tenon
