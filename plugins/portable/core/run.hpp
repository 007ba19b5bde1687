// What one execution of a region holds: its memory and its share of the threads.
#pragma once

#include <tenon/plugin/context.hpp>

#include "core/call.hpp"
#include "core/memory_plan.hpp"

namespace tenon::portable {

class Run {
 public:
  /// `offsets` are those of the plan's buffers in an arena of `arena_bytes`. `temporary_bytes` is
  /// what an earlier run found that one node may need, or 0.
  Run(const plugin::ExecuteContext& context, const MemoryPlan& plan, const size_t* offsets,
      size_t arena_bytes, size_t temporary_bytes);

  Options options() const { return context_.options(); }

  /// A value's elements, of held_type().
  const void* input(Value value) const;
  DType held_type(Value value) const {
    return is_wide(plan_.place(value)) ? DType::Float32 : value.dtype();
  }
  /// Memory for a value in its own type.
  void* output(Value value) const;
  /// Whether a float16 value may stay in float32 for the nodes that read it.
  bool may_be_wide(Value value) const { return plan_.place(value).may_be_wide; }
  /// Memory for such a value as float32, in which it is held from now on.
  void* wide_output(Value value);
  /// Whether a value is held wide and also leaves the region, so that output() must be filled too.
  bool needs_rounding(Value value) const {
    const Place& place = plan_.place(value);
    return is_wide(place) && place.kind == Place::Kind::Output;
  }
  /// For an output of an operator whose shapes depend on data.
  void* allocate(Value value, Shape shape, size_t bytes);

  /// Valid until the run ends.
  char* lasting(size_t bytes) const { return context_.scratch<char>(std::max<size_t>(bytes, 1)); }
  /// Valid until release_temporaries().
  void* temporary(size_t bytes);
  void release_temporaries();
  size_t peak_temporary_bytes() const { return peak_; }

  int workers() const;
  void parallel(int64_t items, int64_t cost, Task task) const;

 private:
  bool is_wide(const Place& place) const { return place.may_be_wide && wide_[place.buffer] != 0; }

  const plugin::ExecuteContext& context_;
  const MemoryPlan& plan_;
  const size_t* offsets_;
  unsigned char* arena_ = nullptr;
  /// By buffer: whether it holds float32 for a float16 value.
  unsigned char* wide_ = nullptr;
  /// 0 until a kernel asks.
  mutable int workers_ = 0;

  // The host frees scratch memory only after the run, so all nodes share one growing block.
  unsigned char* block_ = nullptr;
  size_t block_size_ = 0;
  size_t block_used_ = 0;
  size_t node_bytes_ = 0;
  size_t peak_ = 0;
};

}  // namespace tenon::portable
