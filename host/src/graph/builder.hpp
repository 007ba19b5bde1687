// Appends nodes to a graph whose shapes are known, folding what is constant.
#pragma once

#include "graph/graph.hpp"

namespace tenon {

/// Computes constant nodes. The host computes nothing but shapes, so this runs the fallback.
class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// For an inferred node whose inputs are all constant: a constant for each output, null where it
  /// is omitted. Empty if the node is not taken whole.
  virtual std::vector<ConstantPtr> evaluate(const Graph& graph, const Node& node) = 0;
  /// Whether there is room for this many more bytes of folded constants.
  virtual bool has_room_for(size_t /*bytes*/) { return true; }
};

class GraphBuilder {
 public:
  GraphBuilder(Graph& graph, Evaluator& evaluator) : graph_(graph), evaluator_(evaluator) {}

  Graph& graph() { return graph_; }

  /// Infers a normalised node whose output values exist, then appends it, or makes its outputs
  /// constant instead. References into the graph's nodes and values do not survive this.
  void add(Node node);

  /// Normalises and adds a node of one output, with the origins of `origin` and a name made from
  /// its name. Returns the output: `output`, or a new value if that is kNone.
  ValueId emit(const Node& origin, std::string op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes = {}, ValueId output = kNone);
  /// The same for several outputs: each kNone among them becomes a new value.
  void emit_many(const Node& origin, std::string op, std::vector<ValueId> inputs,
                 std::vector<Attribute> attributes, std::span<ValueId> outputs);

  /// New constants, as make_ints() and make_scalar() write them.
  ValueId ints(const std::vector<int64_t>& values);
  ValueId scalar(DType dtype, double value);

 private:
  bool fold(const Node& node);

  Graph& graph_;
  Evaluator& evaluator_;
};

}  // namespace tenon
