#include "core/run.hpp"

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

Run::Run(const plugin::ExecuteContext& context, plugin::Graph graph, const MemoryPlan& plan,
         size_t temporary_bytes)
    : context_(context),
      graph_(graph),
      plan_(plan),
      workers_(allowed_workers(context)),
      block_size_(temporary_bytes) {
  if (plan.arena_bytes > 0) arena_ = context.scratch(plan.arena_bytes);
  if (block_size_ > 0) block_ = context.scratch(block_size_);
}

const void* Run::input(Value value) const {
  const Place place = plan_.places[value.index()];
  if (place.kind == Place::Kind::Constant) return graph_.values()[place.at].data();
  if (place.kind == Place::Kind::Input) return context_.input(place.at).data();
  return output(value);
}

void* Run::output(Value value) const {
  const Place place = plan_.places[value.index()];
  return place.kind == Place::Kind::Output ? context_.output(place.at).data() : arena_ + place.at;
}

void* Run::allocate(Value value, Shape shape, size_t bytes) {
  const Place place = plan_.places[value.index()];
  if (place.kind != Place::Kind::Output) return temporary(bytes);
  if (!value.is_static()) return context_.allocate_output(place.at, shape).get();
  if (value.shape() != shape) reject("its output does not have the shape that was planned");
  return output(value);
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
  const int64_t grain = ceil_div(kSmallestShare, std::max<int64_t>(cost, 1));
  const int64_t shares = std::min<int64_t>(workers_, items / grain);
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
