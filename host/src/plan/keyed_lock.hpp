// Lets threads that want the same thing made wait for each other, and no others.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/hash.hpp"
#include "services/stop_check.hpp"

namespace tenon {

class KeyedLock {
 public:
  class Held {
   public:
    /// Throws if `stop` says so while it waits.
    Held(KeyedLock& lock, const Digest& key, const StopCheck* stop = nullptr)
        : lock_(lock), key_(key) {
      std::unique_lock guard(lock.mutex_);
      const auto is_free = [&] { return std::ranges::count(lock.held_, key) == 0; };
      while (!lock.freed_.wait_for(guard, StopCheck::kLongestWait, is_free)) {
        guard.unlock();  // the caller's own code may run
        if (stop != nullptr) stop->check();
        guard.lock();
      }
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
