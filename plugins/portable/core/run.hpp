// What one execution of a region holds: its memory and its share of the threads.
#pragma once

#include <tenon/plugin/context.hpp>

#include "core/call.hpp"
#include "core/memory_plan.hpp"

namespace tenon::portable {

class Run {
 public:
  /// `temporary_bytes` is what an earlier run found that one node may need, or 0.
  Run(const plugin::ExecuteContext& context, plugin::Graph graph, const MemoryPlan& plan,
      size_t temporary_bytes);

  Options options() const { return context_.options(); }

  const void* input(Value value) const;
  void* output(Value value) const;
  /// For a value whose shape depends on data.
  void* allocate(Value value, Shape shape, size_t bytes);

  /// Valid until release_temporaries().
  void* temporary(size_t bytes);
  void release_temporaries();
  size_t peak_temporary_bytes() const { return peak_; }

  int workers() const { return workers_; }
  void parallel(int64_t items, int64_t cost, Task task) const;

 private:
  const plugin::ExecuteContext& context_;
  plugin::Graph graph_;
  const MemoryPlan& plan_;
  int workers_;
  unsigned char* arena_ = nullptr;

  // The host frees scratch memory only after the run, so all nodes share one growing block.
  unsigned char* block_ = nullptr;
  size_t block_size_ = 0;
  size_t block_used_ = 0;
  size_t node_bytes_ = 0;
  size_t peak_ = 0;
};

}  // namespace tenon::portable
