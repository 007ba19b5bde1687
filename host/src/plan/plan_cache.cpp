#include "plan/plan_cache.hpp"

namespace tenon {

PlanPtr PlanCache::find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void PlanCache::put(const Digest& key, PlanPtr plan) {
  {
    const std::lock_guard lock(mutex_);
    if (by_key_.contains(key)) return;
    bytes_ += plan->bytes;
    by_key_[key] = entries_.emplace(entries_.begin(), key, std::move(plan));
  }
  // Each is destroyed outside the lock, since that calls into plugins, and before the next is
  // chosen, since only then do its delegates stop counting.
  while (take_oldest_if_over()) {
  }
}

PlanPtr PlanCache::take_oldest_if_over() {
  const std::lock_guard lock(mutex_);
  if (entries_.size() < 2 || bytes_ + *kept_ <= limit_) return nullptr;
  PlanPtr oldest = std::move(entries_.back().second);
  by_key_.erase(entries_.back().first);
  entries_.pop_back();
  bytes_ -= oldest->bytes;
  return oldest;
}

}  // namespace tenon
