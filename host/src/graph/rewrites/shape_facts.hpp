// What holds of a graph's shapes for all inputs on which it runs.
//
// Exporters measure each tensor anew before they reshape it. Knowing that those sizes are the same
// few lets a model keep one copy of that arithmetic, and each new shape is planned sooner.
#pragma once

#include <deque>

#include "graph/graph.hpp"
#include "graph/rewrites/dimension.hpp"

namespace tenon::rewrites {

struct Facts {
  /// Empty if the rank is unknown.
  std::optional<Dims> shape = {};
  /// For a short int64 list or scalar that is made of sizes and numbers.
  std::optional<Dims> contents = {};
};

/// Trusts nothing that a file declares but the shapes of a method's inputs, which runs check.
class ShapeFacts {
 public:
  explicit ShapeFacts(const Graph& graph) : graph_(graph) {}

  void assume_declared_inputs();
  /// For a normalised node, after those that it reads from. What is wrong with it is left for
  /// planning to report.
  void learn(const Node& node);

  /// Empty for kNone. The reference stays valid.
  const Facts& of(ValueId id);
  /// With kUnknownDim for all that is not a number.
  std::optional<Shape> shape(ValueId id);

 private:
  Facts& entry(ValueId id);

  const Graph& graph_;
  Symbols symbols_;
  std::deque<Facts> facts_;
};

/// One node's inputs, for the rules.
struct FactQuery {
  ShapeFacts& known;
  Symbols& symbols;
  const Node& node;

  const Facts& input(size_t index) const { return known.of(node.input(index)); }
  /// An input's contents if they are all numbers.
  std::optional<std::vector<int64_t>> numbers(size_t index) const;
};

/// The facts of the node's first outputs: none where the operator has no rule.
std::vector<Facts> derive_facts(const FactQuery& query);

}  // namespace tenon::rewrites
