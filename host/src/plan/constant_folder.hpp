// Folds constants by running the fallback.
#pragma once

#include "partition/partition.hpp"
#include "plan/delegate_factory.hpp"

namespace tenon {

/// One method's. Safe to use from any thread.
class ConstantFolder {
 public:
  /// The backends and the partitioner must outlive it. With no evaluator, nothing is folded.
  ConstantFolder(const MethodBackends& backends, const Partitioner& partitioner,
                 const MethodSetup& setup);

  /// As Evaluator::evaluate, but throws on failure.
  std::vector<ConstantPtr> fold(const Graph& graph, const Node& node);

  /// Sets limit() by the model's own weights. Call it before other threads fold.
  void size_limit_for(const Graph& model);
  /// The most bytes of folded constants that one graph may hold.
  size_t limit() const { return limit_; }

 private:
  /// A delegate for one node, which serves it at every shape.
  struct Kernel {
    Match match;
    std::shared_ptr<DelegatePool> pool;
  };

  /// False if the evaluator does not take the graph's only node.
  bool compute(const Graph& single, std::vector<Tensor>& values);
  const Kernel* kernel_for(const Graph& single);

  const Partitioner& partitioner_;
  std::shared_ptr<Services> services_;
  uint32_t revision_;
  std::optional<DelegateFactory> factory_;
  /// Of its library and its options.
  Digest evaluator_id_;
  size_t limit_ = 0;

  std::mutex mutex_;
  /// For the shape arithmetic that each new shape repeats. Entries are never removed.
  std::unordered_map<Digest, Kernel, DigestHash> kernels_;
};

/// Folds for one graph, up to the folder's limit.
class Folding final : public Evaluator {
 public:
  explicit Folding(ConstantFolder& folder) : folder_(folder) {}

  std::vector<ConstantPtr> evaluate(const Graph& graph, const Node& node) override;
  bool has_room_for(size_t bytes) override;

 private:
  struct Held {
    std::weak_ptr<const Constant> constant;
    size_t bytes = 0;
  };

  ConstantFolder& folder_;
  /// The large constants that it has made, by id. `bytes_` counts those that have died too.
  std::unordered_map<uint64_t, Held> held_;
  size_t bytes_ = 0;
};

}  // namespace tenon
