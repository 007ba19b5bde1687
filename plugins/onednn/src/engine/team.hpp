// Shares tasks out among the host's threads.
#pragma once

#include <tenon/plugin/services.hpp>

namespace tenon::onednn {

class Team {
 public:
  /// A `limit` of 0 takes all of the threads.
  Team(plugin::Threads threads, size_t limit);

  size_t size() const { return size_; }
  Team at_most(size_t limit) const { return {threads_, limit < size_ ? limit : size_}; }

  /// Calls `task(index, worker)` for each index, with `worker` below size(). A worker starts on its
  /// own stretch of the indices, which tends to meet the data that it left in its cache in the last
  /// step, and then helps the others.
  template <class Task>
  void run(size_t count, const Task& task) const {
    dispatch(count, &task, [](const void* erased, size_t index, size_t worker) {
      (*static_cast<const Task*>(erased))(index, worker);
    });
  }

 private:
  void dispatch(size_t count, const void* task, void (*call)(const void*, size_t, size_t)) const;

  plugin::Threads threads_;
  size_t size_;
};

/// Part `index` of [0, count), cut into `parts` even parts at multiples of `unit`.
struct Range {
  Range(size_t count, size_t parts, size_t index, size_t unit = 1);

  size_t size() const { return end - begin; }

  size_t begin;
  size_t end;
};

}  // namespace tenon::onednn
