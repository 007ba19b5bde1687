// Lays buffers out in one piece of memory, so that those never alive together share it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace tenon::kit {

/// Hands out offsets while the caller walks its steps in order. Each buffer takes the lowest gap
/// that fits, which is likely still in cache. Sizes may be in any unit.
class Arena {
 public:
  /// The largest arena. It keeps every sum from wrapping.
  static constexpr size_t kMaxSize = SIZE_MAX / 16;

  /// Every offset is a multiple of `alignment`.
  explicit Arena(size_t alignment = 64) : alignment_(alignment) {}

  /// An empty buffer gets offset 0. Throws std::bad_alloc past kMaxSize.
  size_t take(size_t size) {
    if (size == 0) return 0;
    size = rounded(size);
    const size_t index = lowest_fit(size);
    if (index == gaps_.size()) {
      if (size > kMaxSize - top_) throw std::bad_alloc();
      top_ += size;
      peak_ = std::max(peak_, top_);
      return top_ - size;
    }
    const size_t offset = gaps_[index].begin;
    gaps_[index].begin += size;
    if (gaps_[index].begin == gaps_[index].end) gaps_.erase(gaps_.begin() + index);
    return offset;
  }

  /// The offset that take() would give.
  size_t next_offset(size_t size) const {
    const size_t index = lowest_fit(rounded(size));
    return index == gaps_.size() ? top_ : gaps_[index].begin;
  }

  /// `size` is what take() was given.
  void give_back(size_t offset, size_t size) {
    if (size == 0) return;
    Gap gap = {offset, offset + rounded(size)};
    auto next = std::lower_bound(gaps_.begin(), gaps_.end(), offset,
                                 [](const Gap& other, size_t at) { return other.begin < at; });
    if (next != gaps_.end() && next->begin == gap.end) {
      gap.end = next->end;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && (next - 1)->end == gap.begin) {
      gap.begin = (next - 1)->begin;
      next = gaps_.erase(next - 1);
    }
    if (gap.end == top_) {
      top_ = gap.begin;
      return;
    }
    gaps_.insert(next, gap);
    if (gaps_.size() > kMaxGaps) forget_smallest_gap();
  }

  /// The memory that all the offsets so far need.
  size_t size() const { return peak_; }

  /// Starts again. An arena that is reused soon allocates nothing.
  void clear() {
    gaps_.clear();
    top_ = peak_ = 0;
  }

 private:
  struct Gap {
    size_t begin;
    size_t end;
  };
  /// Far more than a real model has. It keeps planning linear for any graph.
  static constexpr size_t kMaxGaps = 256;

  size_t rounded(size_t size) const {
    if (size > kMaxSize) throw std::bad_alloc();
    return (size + alignment_ - 1) / alignment_ * alignment_;
  }
  size_t lowest_fit(size_t size) const {
    size_t index = 0;
    while (index < gaps_.size() && gaps_[index].end - gaps_[index].begin < size) ++index;
    return index;
  }
  void forget_smallest_gap() {
    gaps_.erase(std::min_element(gaps_.begin(), gaps_.end(), [](const Gap& a, const Gap& b) {
      return a.end - a.begin < b.end - b.begin;
    }));
  }

  size_t alignment_;
  /// By offset, and all below top_.
  std::vector<Gap> gaps_;
  size_t top_ = 0;
  size_t peak_ = 0;
};

/// A buffer that is alive from its first step to its last, both included.
struct ArenaBuffer {
  size_t size = 0;
  size_t first_step = 0;
  size_t last_step = 0;
  /// Set by plan_arenas().
  size_t offset = 0;
  size_t arena = 0;
};

/// Places buffers whose lifetimes are known, and returns the size of each arena. There is one,
/// unless it would grow past `max_size`; a buffer larger than that starts its arena.
inline std::vector<size_t> plan_arenas(std::vector<ArenaBuffer>& buffers, size_t alignment,
                                       size_t max_size) {
  std::vector<ArenaBuffer*> starting(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) starting[i] = &buffers[i];
  std::vector<ArenaBuffer*> ending = starting;
  std::sort(starting.begin(), starting.end(), [](const ArenaBuffer* a, const ArenaBuffer* b) {
    return a->first_step != b->first_step ? a->first_step < b->first_step : a < b;
  });
  std::sort(ending.begin(), ending.end(),
            [](const ArenaBuffer* a, const ArenaBuffer* b) { return a->last_step < b->last_step; });

  std::vector<Arena> arenas;
  auto ended = ending.begin();
  for (ArenaBuffer* buffer : starting) {
    for (; ended != ending.end() && (*ended)->last_step < buffer->first_step; ++ended) {
      arenas[(*ended)->arena].give_back((*ended)->offset, (*ended)->size);
    }
    for (buffer->arena = 0; buffer->arena < arenas.size(); ++buffer->arena) {
      const size_t offset = arenas[buffer->arena].next_offset(buffer->size);
      if (offset == 0 || offset + buffer->size <= max_size) break;
    }
    if (buffer->arena == arenas.size()) arenas.emplace_back(alignment);
    buffer->offset = arenas[buffer->arena].take(buffer->size);
  }
  std::vector<size_t> sizes(arenas.size());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = arenas[i].size();
  return sizes;
}

/// Places the largest buffers first, which leaves fewer holes but takes quadratic time.
inline size_t plan_largest_first(std::vector<ArenaBuffer>& buffers, size_t alignment) {
  std::vector<ArenaBuffer*> by_size(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) by_size[i] = &buffers[i];
  std::stable_sort(by_size.begin(), by_size.end(),
                   [](const ArenaBuffer* a, const ArenaBuffer* b) { return a->size > b->size; });
  const auto end_of = [&](const ArenaBuffer* buffer) {
    return (buffer->offset + buffer->size + alignment - 1) / alignment * alignment;
  };
  std::vector<const ArenaBuffer*> by_offset;
  size_t total = 0;
  for (ArenaBuffer* buffer : by_size) {
    buffer->offset = 0;
    for (const ArenaBuffer* other : by_offset) {
      if (other->offset >= end_of(buffer)) break;
      if (other->last_step < buffer->first_step || buffer->last_step < other->first_step) continue;
      buffer->offset = std::max(buffer->offset, end_of(other));
    }
    const auto is_after = [&](const ArenaBuffer* other) { return other->offset > buffer->offset; };
    by_offset.insert(std::find_if(by_offset.begin(), by_offset.end(), is_after), buffer);
    total = std::max(total, end_of(buffer));
  }
  return total;
}

/// As plan_arenas(), for a single arena. Returns its size.
inline size_t plan_arena(std::vector<ArenaBuffer>& buffers, size_t alignment = 64) {
  const std::vector<size_t> sizes = plan_arenas(buffers, alignment, SIZE_MAX);
  const size_t size = sizes.empty() ? 0 : sizes[0];
  constexpr size_t kWorthShrinking = size_t{4} << 20U;
  constexpr size_t kMostBuffers = 512;
  if (size < kWorthShrinking || buffers.size() > kMostBuffers) return size;
  std::vector<ArenaBuffer> tighter = buffers;
  const size_t least = plan_largest_first(tighter, alignment);
  // The first plan is kinder to the cache, so a small saving does not replace it.
  if (least > size - (size / 16)) return size;
  buffers = std::move(tighter);
  return least;
}

}  // namespace tenon::kit
