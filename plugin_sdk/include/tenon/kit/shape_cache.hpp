// What a dynamic-shape delegate works out for a shape, kept for the shapes that it met last.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace tenon::kit {

/// For any number of threads. A hit costs one short lock and allocates nothing.
///
///     const auto plan = plans_.get(context.shape_id(), [&] { return make_plan(context.graph());
///     });
///
/// An entry must not point into the execute context's graph, which ends with the call.
template <class T>
class ShapeCache {
 public:
  /// Keeps at most `capacity` entries, and at least one.
  explicit ShapeCache(size_t capacity = 16) : capacity_(std::max<size_t>(capacity, 1)) {}

  /// The entry for this shape, which stays valid while the pointer is held. A missing one is made
  /// by `make()`, which returns a T and runs outside the lock, so it delays no other thread. If two
  /// threads make the same entry, both get the first.
  template <class Make>
  std::shared_ptr<const T> get(uint64_t shape_id, const Make& make) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (Entry* entry = find(shape_id)) return entry->value;
    }
    std::shared_ptr<const T> made(new T(make()));  // NOLINT(modernize-make-shared): T need not move
    std::shared_ptr<const T> evicted;              // destroyed after the lock is released
    const std::lock_guard<std::mutex> lock(mutex_);
    if (Entry* entry = find(shape_id)) return entry->value;
    if (entries_.size() < capacity_) entries_.emplace_back();
    Entry& oldest =
        *std::min_element(entries_.begin(), entries_.end(),
                          [](const Entry& a, const Entry& b) { return a.used < b.used; });
    evicted = std::move(oldest.value);
    oldest = {shape_id, ++clock_, made};
    return made;
  }

  size_t capacity() const { return capacity_; }

 private:
  struct Entry {
    uint64_t shape_id = 0;
    uint64_t used = 0;
    std::shared_ptr<const T> value;
  };

  Entry* find(uint64_t shape_id) {
    for (Entry& entry : entries_) {
      if (entry.shape_id != shape_id) continue;
      entry.used = ++clock_;
      return &entry;
    }
    return nullptr;
  }

  const size_t capacity_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace tenon::kit
