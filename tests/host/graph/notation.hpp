// One node and its values, written on one line.
#pragma once

#include "graph/builder.hpp"

namespace tenon::test {

/// A graph that holds a node's values, but not yet the node.
struct OneNode {
  Graph graph;
  Node node;
};

/// Reads `Conv [1,3,8,8] float16[4,3,3,3] _ strides=2,2 outputs=2`. An input is one of:
///   [2,3]  int8[2,3]      a graph input, float32 unless it says otherwise
///   {1,2}  float32{0.5}   a constant list, int64 unless it says otherwise
///   []{3}  [2,1]{3,4}     a constant with a shape, float32 unless it says otherwise
///   _                     omitted
OneNode read_node(std::string_view text);
/// The way back, for messages.
std::string node_text(const OneNode& example);

ConstantPtr constant_from(DType dtype, Shape shape, const std::vector<double>& numbers);

Status normalise_and_infer(OneNode& example);
/// The outputs, as graph inputs are written and with "?" for an unknown dimension.
std::string outputs_text(const OneNode& example);
/// The outputs of the inferred node, or the error's message.
std::string inferred(std::string_view text);

/// Folds nothing.
class NoEvaluator : public Evaluator {
 public:
  std::vector<ConstantPtr> evaluate(const Graph& /*graph*/, const Node& /*node*/) override {
    return {};
  }
};

/// Seeded: floats in [-1, 1), and 0 or 1 for the other types.
std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed = 1);
/// Loads the graph as an ONNX file and runs it on `portable`.
Result<std::vector<Tensor>> run_on_portable(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace tenon::test
