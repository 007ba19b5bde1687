// One execute of a region: its tensors, its scratch memory and its outputs of unknown shape.
#pragma once

#include "graph/graph.hpp"
#include "plan/delegate_factory.hpp"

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

/// With no data yet. A value that is not static gets no size either.
TenonTensor describe_tensor(const Value& value);
TenonTensor describe_tensor(const Tensor& tensor);

/// Reusable, so that a repeated run allocates nothing.
class RegionCall final : private RunMemory {
 public:
  void clear();
  void add_input(const TenonTensor& tensor) { inputs_.push_back(tensor); }
  /// `pending` receives an output whose shape the backend will give; otherwise it is null.
  void add_output(const TenonTensor& tensor, Tensor* pending);

  /// `graph` and `shape_id` are as in TenonExecuteContext.
  Status execute(DelegatePool& pool, const TenonGraph& graph, uint64_t shape_id,
                 const OptionView& options, ThreadBudget& threads);

 private:
  void* scratch(size_t size) override { return scratch_.take(size); }
  void* allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) override;

  std::vector<TenonTensor> inputs_;
  std::vector<TenonTensor> outputs_;
  std::vector<Tensor*> pending_;
  ReusedMemory scratch_;
};

/// Makes a delegate for some matches, runs it, and lets it go. `values` is indexed by value id: it
/// gives the inputs and receives `outputs`.
Status run_once(DelegateFactory& factory, ThreadBudget& threads, const Graph& graph,
                std::span<const Match> matches, std::span<const ValueId> outputs,
                std::vector<Tensor>& values);

}  // namespace tenon
