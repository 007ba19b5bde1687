// Where each value of a region lives during a run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/operators.hpp"

namespace tenon::portable {

/// Rounds up to whole cache lines.
inline size_t aligned_size(size_t bytes) { return (bytes + 63) / 64 * 64; }

struct Place {
  enum class Kind : uint8_t { Constant, Input, Output, Arena };

  Kind kind = Kind::Arena;
  /// It is a reshape of the value that owns this place, so its node has nothing to do.
  bool is_alias = false;
  /// It is float16, and its buffer has room for float32, so that it need not be rounded.
  bool may_be_wide = false;
  /// The index of a constant value, an input or an output.
  int32_t at = 0;
  /// Its part of the arena, or -1. An output has one if it may be wide.
  int32_t buffer = -1;
};

/// Holds at every shape.
class MemoryPlan {
 public:
  /// `operators` has one entry for each node.
  MemoryPlan(const plugin::Graph& graph, const std::vector<const Operator*>& operators);

  const Place& place(Value value) const { return places_[value.index()]; }
  size_t buffer_count() const { return owners_.size(); }
  bool has_wide_buffers() const { return has_wide_buffers_; }
  size_t kept_bytes() const;

  /// Each sets every buffer's offset at the shapes of `graph`, and returns the arena's size.
  /// The first shares memory between buffers; the second is quicker and allocates nothing.
  size_t lay_out(const plugin::Graph& graph, size_t* offsets) const;
  size_t line_up(const plugin::Graph& graph, size_t* offsets) const;

 private:
  size_t bytes_of(const plugin::Graph& graph, size_t buffer) const;

  /// By value index.
  std::vector<Place> places_;
  /// The value that each buffer is made for.
  std::vector<int32_t> owners_;
  /// In the order of the run: a buffer's index when it is first needed, its complement when last.
  std::vector<int32_t> events_;
  bool has_wide_buffers_ = false;
};

}  // namespace tenon::portable
