// One execute of a region: its tensors, its scratch memory and its outputs of unknown shape.
#pragma once

#include "graph/graph.hpp"
#include "plan/delegate_factory.hpp"
#include "services/stop_check.hpp"
#include "services/tracer.hpp"

namespace tenon {

/// Memory that is handed out again in each run, and grows only until it suffices.
class ReusedMemory {
 public:
  /// Valid until reset().
  std::byte* take(size_t size);
  void reset();

 private:
  std::shared_ptr<std::byte> block_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  std::vector<std::shared_ptr<std::byte>> overflow_;
};

/// With no data yet, and no size unless it is static. `shape` is null if the rank is unknown.
TenonTensor describe_tensor(DType dtype, const Shape* shape, bool is_static);
TenonTensor describe_tensor(const Tensor& tensor);

/// Reusable, so that a repeated run allocates nothing.
class RegionCall final : private RunMemory {
 public:
  void clear();
  void add_input(const TenonTensor& tensor) { inputs_.push_back(tensor); }
  /// `pending` receives an output whose shape the backend will give; otherwise it is null.
  void add_output(const TenonTensor& tensor, Tensor* pending);

  /// What a backend with device memory must move: the tensors that are in the host's.
  Crossing crossing() const;

  /// Tensors that lie in these reach a worker uncopied. They must last until clear().
  void lend(std::span<const SharedBlock* const> blocks) { blocks_ = blocks; }

  /// `graph` and `shape_id` are as in TenonExecuteContext. `stop` may be null. A failure is a
  /// Result, since the run may go on without the backend.
  Status execute(DelegatePool& pool, const TenonGraph& graph, uint64_t shape_id,
                 const OptionView& options, ThreadBudget& threads, const StopCheck* stop);

 private:
  bool should_stop() const override { return stop_ != nullptr && stop_->should_stop(); }
  const SharedBlock* block_of(const void* data) const override;
  void* scratch(size_t size) override { return scratch_.take(size); }
  void* allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) override;

  std::vector<TenonTensor> inputs_;
  std::vector<TenonTensor> outputs_;
  std::vector<Tensor*> pending_;
  std::span<const SharedBlock* const> blocks_;
  ReusedMemory scratch_;
  const StopCheck* stop_ = nullptr;
};

/// A tensor with memory of its own.
Tensor copy_of(const Tensor& tensor);
/// A backend's strings may lie in its inputs or its scratch memory, so the host copies them at
/// once.
void keep_strings(Tensor& output);

struct RegionAtShape {
  const Graph& graph;
  const GraphView& view;
  uint64_t shape_id;
};

/// `values` is indexed by value id: it gives the inputs and receives the outputs. Throws on
/// failure.
void run_region(DelegatePool& pool, const RegionAtShape& region, ThreadBudget& threads,
                std::vector<Tensor>& values);

/// Makes a delegate for some matches, runs it as above, and lets it go.
void run_once(DelegateFactory& factory, ThreadBudget& threads, const Graph& graph,
              std::span<const Match> matches, std::span<const ValueId> outputs,
              std::vector<Tensor>& values);

}  // namespace tenon
