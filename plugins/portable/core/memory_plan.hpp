// Where each value of a region lives during a run.
#pragma once

#include <vector>

#include "core/operators.hpp"

namespace tenon::portable {

/// Rounds up to whole cache lines.
inline size_t aligned_size(size_t bytes) { return (bytes + 63) / 64 * 64; }

struct Place {
  enum class Kind { Constant, Input, Output, Arena };

  Kind kind = Kind::Arena;
  /// The index of a constant value, an input or an output, or an offset into the arena.
  size_t at = 0;
  /// It is a reshape of the value that owns this place, so its node has nothing to do.
  bool is_alias = false;
};

struct MemoryPlan {
  /// By value index.
  std::vector<Place> places;
  size_t arena_bytes = 0;
};

/// `operators` has one entry for each node. Takes O(n log n) time.
MemoryPlan plan_memory(const plugin::Graph& graph, const std::vector<const Operator*>& operators);

}  // namespace tenon::portable
