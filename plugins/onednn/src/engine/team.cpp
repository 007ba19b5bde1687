#include "engine/team.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "engine/view.hpp"

namespace tenon::onednn {

Team::Team(plugin::Threads threads, size_t limit)
    : threads_(threads), size_(limit == 0 ? threads.count() : std::min(limit, threads.count())) {}

void Team::dispatch(size_t count, const void* task,
                    void (*call)(const void*, size_t, size_t)) const {
  const size_t workers = std::min(size_, count);
  if (workers <= 1) {
    for (size_t index = 0; index < count; ++index) call(task, index, 0);
    return;
  }

  struct alignas(64) Stretch {
    std::atomic<size_t> next;
    size_t end;
  };
  std::array<Stretch, 64> stretches;
  const size_t used = std::min(workers, stretches.size());
  for (size_t i = 0; i < used; ++i) {
    const Range range(count, used, i);
    stretches[i].next.store(range.begin, std::memory_order_relaxed);
    stretches[i].end = range.end;
  }
  threads_.parallel_for(workers, 1, [&](size_t worker, size_t /*end*/, size_t /*thread*/) {
    for (size_t i = 0; i < used; ++i) {
      Stretch& stretch = stretches[(worker + i) % used];
      while (stretch.next.load(std::memory_order_relaxed) < stretch.end) {
        const size_t index = stretch.next.fetch_add(1, std::memory_order_relaxed);
        if (index < stretch.end) call(task, index, worker);
      }
    }
  });
}

Range::Range(size_t count, size_t parts, size_t index, size_t unit)
    : begin(std::min(count, divide_up(count, unit) * index / parts * unit)),
      end(std::min(count, divide_up(count, unit) * (index + 1) / parts * unit)) {}

}  // namespace tenon::onednn
