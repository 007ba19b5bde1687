// Finds things again, anywhere in the process, for as long as somebody holds them.
#pragma once

#include <pthread.h>

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/hash.hpp"

namespace tenon {

/// There is one for each T. Thread-safe.
template <class T>
class ProcessCache {
 public:
  static std::shared_ptr<T> find(const Digest& key) {
    Table& table = *current();
    const std::lock_guard lock(table.mutex);
    const auto found = table.entries.find(key);
    return found == table.entries.end() ? nullptr : found->second.lock();
  }

  /// Returns `value`, unless another thread has shared one under this key first.
  static std::shared_ptr<T> share(const Digest& key, const std::shared_ptr<T>& value) {
    Table& table = *current();
    const std::lock_guard lock(table.mutex);
    if (table.entries.size() >= table.sweep_at) {
      std::erase_if(table.entries, [](const auto& entry) { return entry.second.expired(); });
      table.sweep_at = (2 * table.entries.size()) + 16;
    }
    std::weak_ptr<T>& entry = table.entries[key];
    if (std::shared_ptr<T> earlier = entry.lock()) return earlier;
    entry = value;
    return value;
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<Digest, std::weak_ptr<T>, DigestHash> entries;
    size_t sweep_at = 0;
    /// Keeps the parent's table reachable in a forked child.
    const Table* inherited = nullptr;
  };

  static Table*& current() {
    // Never destroyed: another thread may load a model while this one exits.
    static Table* table = std::make_unique<Table>().release();
    // A forked child starts afresh, since the entries' locks may be held by threads that it lacks.
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] {
      const Table* inherited = std::exchange(table, std::make_unique<Table>().release());
      table->inherited = inherited;
    });
    return table;
  }
};

}  // namespace tenon
