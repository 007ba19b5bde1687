// Lets threads that want the same thing made wait for each other, and no others.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/hash.hpp"

namespace tenon {

class KeyedLock {
 public:
  class Held {
   public:
    Held(KeyedLock& lock, const Digest& key) : lock_(lock), key_(key) {
      std::unique_lock guard(lock.mutex_);
      lock.freed_.wait(guard, [&] { return std::ranges::count(lock.held_, key) == 0; });
      lock.held_.push_back(key);
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() {
      const std::lock_guard guard(lock_.mutex_);
      std::erase(lock_.held_, key_);
      lock_.freed_.notify_all();
    }

   private:
    KeyedLock& lock_;
    Digest key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<Digest> held_;
};

}  // namespace tenon
