#include "plan/plan_cache.hpp"

namespace tenon {
namespace {

// Binding again is cheap, so an endless run of new shapes should not fill the whole limit.
constexpr size_t kRebindableBytes = size_t{8} << 20U;
constexpr size_t kRebindableCount = 256;
// A few stay all the same: a plan with a large mask is not so cheap.
constexpr size_t kFewPlans = 8;

}  // namespace

PlanPtr PlanCache::find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  auto& entries = queue_of(*found->second->second).entries;
  entries.splice(entries.begin(), entries, found->second);
  return found->second->second;
}

void PlanCache::put(const Digest& key, PlanPtr plan) {
  Queue& queue = queue_of(*plan);
  {
    const std::lock_guard lock(mutex_);
    if (by_key_.contains(key)) return;
    queue.bytes += plan->bytes;
    by_key_[key] = queue.entries.emplace(queue.entries.begin(), key, std::move(plan));
  }
  // Each is destroyed outside the lock, since that calls into plugins, and before the next is
  // chosen, since only then do its delegates stop counting.
  while (take_oldest_if_over(queue)) {
  }
}

PlanPtr PlanCache::take_oldest_if_over(Queue& queue) {
  const std::lock_guard lock(mutex_);
  const size_t count = queue.entries.size();
  const bool is_over =
      &queue == &placed_
          ? queue.bytes + *kept_ > limit_
          : queue.bytes > (count > kFewPlans ? std::min(limit_, kRebindableBytes) : limit_) ||
                count > kRebindableCount;
  if (count < 2 || !is_over) return nullptr;
  PlanPtr oldest = std::move(queue.entries.back().second);
  by_key_.erase(queue.entries.back().first);
  queue.entries.pop_back();
  queue.bytes -= oldest->bytes;
  return oldest;
}

}  // namespace tenon
