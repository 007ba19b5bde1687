// A method's plans, the least recently used of which go when they keep too much.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "plan/plan.hpp"

namespace tenon {

/// Safe to use from any thread.
class PlanCache {
 public:
  /// `kept` is what the plans' delegates hold, and counts towards `limit`.
  PlanCache(size_t limit, std::shared_ptr<const ByteCount> kept)
      : limit_(limit), kept_(std::move(kept)) {}

  PlanPtr find(const Digest& key);
  /// The newest plan stays, whatever its size.
  void put(const Digest& key, PlanPtr plan);

 private:
  struct Queue {
    std::list<std::pair<Digest, PlanPtr>> entries;  // newest first
    size_t bytes = 0;
  };

  Queue& queue_of(const Plan& plan) { return plan.placement->shapes ? rebindable_ : placed_; }
  PlanPtr take_oldest_if_over(Queue& queue);

  size_t limit_;
  std::shared_ptr<const ByteCount> kept_;
  std::mutex mutex_;
  /// Plans that took a placement of their own, and those that are quick to bind again.
  Queue placed_;
  Queue rebindable_;
  std::unordered_map<Digest, decltype(Queue::entries)::iterator, DigestHash> by_key_;
};

}  // namespace tenon
