// A method's plans, the least recently used of which go when they keep too much.
#pragma once

#include <list>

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
  using Entries = std::list<std::pair<Digest, PlanPtr>>;

  PlanPtr take_oldest_if_over();

  size_t limit_;
  std::shared_ptr<const ByteCount> kept_;
  std::mutex mutex_;
  Entries entries_;  // newest first
  std::unordered_map<Digest, Entries::iterator, DigestHash> by_key_;
  size_t bytes_ = 0;
};

}  // namespace tenon
