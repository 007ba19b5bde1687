// Offers one graph's nodes to the backends, in order.
#pragma once

#include "partition/matcher.hpp"
#include "partition/partition.hpp"

namespace tenon {

/// What does not change from one graph of a method to the next.
struct PartitionSetup {
  const MethodBackends& backends;
  const Logger& log;
  /// One for each backend; empty for one whose patterns do not parse.
  std::vector<std::optional<BackendMatcher>> matchers = {};
  /// For each `place` rule, its backend, or kNone if that is absent.
  std::vector<int> backend_of_rule = {};
  /// For each of the file's nodes, the first rule that matches it, or kNone. Empty with no rules.
  std::vector<int> rule_of_source = {};

  /// A `place` rule that cannot be followed is a warning, or an error under `use`.
  Status rule_failed(const Error& fault) const;
};

Result<Partition> place_nodes(const PartitionSetup& setup, Graph graph,
                              const PartitionRequest& request, Evaluator& evaluator);

/// One Unsupported error for (node, why) pairs. Nodes with the same cause share a line.
Error unplaced_error(std::span<const std::pair<const Node*, std::string>> nodes);

}  // namespace tenon
