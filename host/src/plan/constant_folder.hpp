// Folds constants by running the fallback.
#pragma once

#include "partition/partition.hpp"
#include "plan/delegate_factory.hpp"

namespace tenon {

/// Not for several threads at once.
class ConstantFolder final : public Evaluator {
 public:
  /// The backends and the partitioner must outlive it. With no evaluator, nothing is folded.
  ConstantFolder(const MethodBackends& backends, const Partitioner& partitioner,
                 const MethodSetup& setup);

  Result<std::vector<ConstantPtr>> evaluate(const Graph& graph, const Node& node) override;

 private:
  const Partitioner& partitioner_;
  std::shared_ptr<Services> services_;
  std::optional<DelegateFactory> factory_;
  /// Each plan folds the same weights again, and must get the same memory.
  WeakCache<const Constant> folded_;
};

}  // namespace tenon
