#include "notation.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

// Takes every operator of one output but HardSwish, and answers with zeros.
class ZeroEvaluator : public Evaluator {
 public:
  std::vector<ConstantPtr> evaluate(const Graph& graph, const Node& node) override {
    if (node.is("HardSwish")) return {};
    evaluated.push_back(node.op);
    const Value& output = graph.value(node.outputs[0]);
    const std::vector<double> zeros(element_count(*output.shape).get());
    return std::vector{constant_from(output.dtype, *output.shape, zeros)};
  }

  std::vector<std::string> evaluated;
};

class Building : public testing::Test {
 protected:
  const Value& emit(std::string op, std::vector<ValueId> inputs) {
    last = builder.emit(origin, std::move(op), std::move(inputs));
    return graph.value(last);
  }

  Graph graph;
  ZeroEvaluator evaluator;
  GraphBuilder builder{graph, evaluator};
  Node origin{.name = "origin"};
  ValueId input = graph.add_value({.dtype = DType::Float32, .shape = Shape{2, 3}});
  ValueId one = builder.scalar(DType::Float32, 1);
  ValueId last = kNone;
};

TEST_F(Building, AppendsANodeThatReadsAnInput) {
  EXPECT_EQ(emit("Add", {input, one}).shape, (Shape{2, 3}));
  EXPECT_EQ(graph.nodes.size(), 1U);
  EXPECT_THAT(evaluator.evaluated, testing::IsEmpty());
}

TEST_F(Building, FoldsConstantsAndRemembersWhichCameFromShapes) {
  EXPECT_FALSE(emit("Neg", {one}).per_shape);
  emit("Shape", {input});
  EXPECT_TRUE(emit("Neg", {last}).per_shape);
  EXPECT_NE(graph.value(last).constant, nullptr);
  EXPECT_THAT(graph.nodes, testing::IsEmpty());
}

TEST_F(Building, FoldsThePartsOfWhatTheEvaluatorDoesNotTakeWhole) {
  EXPECT_NE(emit("HardSwish", {one}).constant, nullptr);
  EXPECT_THAT(evaluator.evaluated, testing::ElementsAre("HardSigmoid", "Mul"));
}

TEST_F(Building, LeavesQuantisationAndHugeExpansionsToTheRun) {
  EXPECT_EQ(emit("DequantizeLinear", {builder.scalar(DType::Int8, 3), one}).constant, nullptr);
  EXPECT_EQ(emit("Expand", {one, builder.ints({1 << 20, 1 << 20})}).constant, nullptr);
  EXPECT_EQ(graph.nodes.size(), 2U);
}

TEST_F(Building, AddsNothingForABadNode) {
  EXPECT_THAT(failure_of(attempt([&] { emit("MatMul", {input, input}); })),
              HasSubstr("node \"origin/MatMul\" (MatMul): cannot multiply"));
  EXPECT_THAT(graph.nodes, testing::IsEmpty());
}

TEST_F(Building, DeadNodesGoWithTheConstantsThatOnlyTheyRead) {
  emit("Add", {input, one});
  emit("Relu", {input});
  graph.outputs = {last};
  graph.remove_dead_nodes();
  ASSERT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(graph.nodes[0].op, "Relu");
  EXPECT_EQ(graph.value(one).constant, nullptr);
}

}  // namespace
}  // namespace tenon::test
