// Finds things again for as long as somebody else holds them.
#pragma once

#include <memory>
#include <unordered_map>

#include "base/hash.hpp"

namespace tenon {

template <class T>
class WeakCache {
 public:
  std::shared_ptr<T> find(const Digest& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  void put(const Digest& key, const std::shared_ptr<T>& value) {
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = (2 * entries_.size()) + 256;
    }
    entries_[key] = value;
  }

 private:
  std::unordered_map<Digest, std::weak_ptr<T>, DigestHash> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace tenon
