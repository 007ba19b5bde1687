// Folds constants by running the fallback.
#pragma once

#include "partition/partition.hpp"
#include "plan/binding.hpp"

namespace tenon {

/// Not for several threads at once.
class Folder final : public Evaluator {
 public:
  /// The lineup and the partitioner must outlive it. With no evaluator, nothing is folded.
  Folder(const Lineup& lineup, const Partitioner& partitioner, const BindingSetup& setup);

  Result<std::vector<ConstantPtr>> evaluate(const Graph& graph, const Node& node) override;

 private:
  const Partitioner& partitioner_;
  std::shared_ptr<Services> services_;
  std::optional<Binding> binding_;
  /// Each plan folds the same weights again, and must get the same memory.
  WeakCache<const Constant> folded_;
};

}  // namespace tenon
