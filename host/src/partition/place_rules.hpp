// The config's `place` rules, resolved against one method's nodes and backends.
#pragma once

#include <map>

#include "base/logger.hpp"
#include "catalog/method_backends.hpp"
#include "graph/graph.hpp"

namespace tenon {

/// A rule that cannot be followed is a warning, or is thrown as an error under `use`.
class PlaceRules {
 public:
  /// From a rule and the reason why its backend declined, to the nodes.
  using Broken = std::map<std::pair<int, std::string>, std::vector<NodeId>>;

  /// `can_serve` says which of the backends may be offered nodes. The others must outlive it.
  PlaceRules(const MethodBackends& backends, const std::vector<bool>& can_serve,
             std::span<const SourceNode> source_nodes, const Logger& log);

  /// The first rule that matches a node of the file that this one stands for, or kNone.
  int rule_for(const Node& node) const;
  /// kNone if it is absent.
  int backend_of(int rule) const { return backend_of_rule_[rule]; }
  const std::string& source_of(int rule) const { return backends_.order.place[rule].source; }

  void report(const Broken& broken, const Graph& graph) const;

 private:
  void fail(const Error& fault) const;
  Error absent(const PlaceRule& rule) const;

  const MethodBackends& backends_;
  const Logger& log_;
  std::vector<int> backend_of_rule_;
  /// By node of the file. Empty with no rules.
  std::vector<int> rule_of_source_;
};

}  // namespace tenon
