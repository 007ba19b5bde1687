#include "core/run.hpp"

#include <algorithm>
#include <atomic>

namespace tenon::portable {
namespace {

/// Below this many simple operations, waking another thread costs more than it saves.
constexpr int64_t kSmallestShare = 32768;
/// Several ranges for each thread even out the differences between them.
constexpr int64_t kRangesPerWorker = 8;

int allowed_workers(const plugin::ExecuteContext& context) {
  const auto budget = static_cast<int64_t>(std::max<size_t>(context.threads().count(), 1));
  const int64_t limit = context.options().get_int("threads").value_or(0);
  return static_cast<int>(limit > 0 ? std::min(limit, budget) : budget);
}

}  // namespace

Run::Run(const plugin::ExecuteContext& context, const MemoryPlan& plan, const size_t* offsets,
         size_t arena_bytes, size_t temporary_bytes)
    : context_(context), plan_(plan), offsets_(offsets), block_size_(temporary_bytes) {
  const size_t flags = plan.has_wide_buffers() ? plan.buffer_count() : 0;
  if (arena_bytes + block_size_ + flags == 0) return;
  arena_ = context.scratch(arena_bytes + block_size_ + flags);
  block_ = arena_ + arena_bytes;
  wide_ = block_ + block_size_;
  std::fill_n(wide_, flags, 0);
}

const void* Run::input(Value value) const {
  const Place& place = plan_.place(value);
  if (place.kind == Place::Kind::Constant) return context_.graph().values()[place.at].data();
  if (place.kind == Place::Kind::Input) return context_.input(place.at).data();
  return is_wide(place) ? arena_ + offsets_[place.buffer] : output(value);
}

void* Run::output(Value value) const {
  const Place& place = plan_.place(value);
  if (place.kind == Place::Kind::Output) return context_.output(place.at).data();
  return arena_ + offsets_[place.buffer];
}

void* Run::wide_output(Value value) {
  const int32_t buffer = plan_.place(value).buffer;
  wide_[buffer] = 1;
  return arena_ + offsets_[buffer];
}

void* Run::allocate(Value value, Shape shape, size_t bytes) {
  if (value.is_static()) {
    if (value.shape() != shape) reject("its output does not have the shape that was planned");
    return output(value);
  }
  // Inside a region, no node reads a value of unknown shape.
  const Place& place = plan_.place(value);
  if (place.kind != Place::Kind::Output) return temporary(bytes);
  return context_.allocate_output(place.at, shape).get();
}

int Run::workers() const {
  if (workers_ == 0) workers_ = allowed_workers(context_);
  return workers_;
}

void* Run::temporary(size_t bytes) {
  bytes = aligned_size(std::max<size_t>(bytes, 1));
  if (bytes > block_size_ - block_used_) {
    block_size_ = std::max(bytes, block_size_ + block_size_ / 2);
    block_ = context_.scratch(block_size_);
    block_used_ = 0;
  }
  block_used_ += bytes;
  node_bytes_ += bytes;
  peak_ = std::max(peak_, node_bytes_);
  return block_ + block_used_ - bytes;
}

void Run::release_temporaries() {
  block_used_ = 0;
  node_bytes_ = 0;
}

void Run::parallel(int64_t items, int64_t cost, Task task) const {
  if (items <= 0) return;
  const bool is_small =
      items < kSmallestShare && cost < kSmallestShare && items * cost < kSmallestShare;
  if (is_small) return task(0, items, 0);
  const int64_t grain = ceil_div(kSmallestShare, std::max<int64_t>(cost, 1));
  const int64_t shares = std::min<int64_t>(workers(), items / grain);
  if (shares <= 1) return task(0, items, 0);

  const int64_t step = std::max(grain, items / (shares * kRangesPerWorker));
  std::atomic<int64_t> next = 0;
  context_.threads().parallel_for(shares, 1, [&](size_t first, size_t last, size_t) {
    for (size_t share = first; share < last; ++share) {
      const plugin::TraceScope scope(context_.tracer(), "portable share");
      for (int64_t begin = next.fetch_add(step); begin < items; begin = next.fetch_add(step)) {
        task(begin, std::min(items, begin + step), static_cast<int>(share));
      }
    }
  });
}

}  // namespace tenon::portable
