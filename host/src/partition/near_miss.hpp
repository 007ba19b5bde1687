// Says which part of a pattern a node and its neighbours fail.
#pragma once

#include "partition/matcher.hpp"

namespace tenon {

/// One backend's patterns on one graph. Each text starts with the pattern's name.
class NearMisses {
 public:
  NearMisses(const Graph& graph, const Links& links, const PatternSet& patterns);

  struct Miss {
    std::string text;
    /// The node that would have fitted, were it not for others in between; or kNone.
    NodeId beyond = kNone;
  };

  /// `reader` reads `value` where the pattern has an operator that does not make it.
  Miss wrong_source(size_t pattern, const Term& term, ValueId value, NodeId reader) const;
  std::string missing_operand(size_t pattern, const Term& term, NodeId reader) const;
  std::string two_values(size_t pattern, const Term& term, ValueId first, ValueId second) const;
  std::string taken_elsewhere(size_t pattern, NodeId node) const;
  /// An inner value of a match of `nodes` that something else needs.
  std::string hidden_value(size_t pattern, ValueId value, std::span<const NodeId> nodes) const;

  /// For a node that no match reached, since what follows it is not what a pattern has there.
  void explain_from_below(NodeId node, Reasons& reasons) const;

 private:
  std::string source_of(ValueId value) const;
  std::optional<std::vector<NodeId>> path_to(const Term& term, NodeId from, int steps) const;
  void climb(size_t pattern, int term, NodeId start, Reasons& reasons) const;

  const Graph& graph_;
  const Links& links_;
  const PatternSet& patterns_;
  /// By value.
  std::vector<std::vector<NodeId>> readers_;
};

}  // namespace tenon
