// Folding, repeated work, and nodes that do nothing.
#include <functional>
#include <numeric>
#include <random>

#include "host/rewrites/rewrite_case.hpp"

namespace tenon::test {
namespace {

TEST(Cleanup, ConstantsAreFoldedAndIdleOrDeadNodesDropped) {
  RewriteCase c;
  const ValueId x = c.node("Dropout", {c.node("Identity", {c.random({2, 3})}), c.real(0.5)});
  c.node("Exp", {x});
  c.output(c.node("MatMul", {x, c.transpose(c.node("Neg", {c.weights({4, 3})}), {1, 0})}));
  EXPECT_THAT(c.planned_operators(), ElementsAre("MatMul"));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(Cleanup, RepeatedWorkIsDoneOnceAndStandsForBothNodes) {
  RewriteCase c;
  const ValueId x = c.random({3});
  for (const float added : {1.0F, 1.0F, 2.0F}) c.output(c.node("Add", {x, c.real(added)}));
  const Graph planned = c.planned();
  ASSERT_EQ(planned.nodes.size(), 2U);
  EXPECT_THAT(planned.nodes[0].origins, ElementsAre(0, 1));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(Cleanup, QuantisedWeightsStayForBackendsToSee) {
  RewriteCase c;
  const ValueId weights =
      c.node("DequantizeLinear", {c.constant<int8_t>({2}, {1, 2}), c.real(0.5)});
  c.output(c.node("Add", {c.random({2}), weights}));
  EXPECT_THAT(c.planned_operators(), ElementsAre("DequantizeLinear", "Add"));
}

TEST(Cleanup, NodesThatGiveBackTheirInputVanish) {
  RewriteCase c;
  ValueId x = c.node("Cast", {c.random({2, 3}, Shape{-1, 3})}, {int_attribute("to", 1)});
  x = c.node("Slice", {c.node("Expand", {x, c.list({1, 3})}), c.list({0}), c.list({99})});
  x = c.node("Concat", {c.random({0, 3}), c.node("Pad", {x, c.list({0, 0, 0, 0})})},
             {int_attribute("axis", 0)});
  c.output(c.transpose(c.reshape(c.node("Mul", {x, c.real(1)}), {-1, 3}), {0, 1}));
  EXPECT_THAT(c.planned_operators(), ElementsAre());
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(Cleanup, KeepingTheShapeIsNotEnoughToVanish) {
  RewriteCase c;
  const ValueId x = c.random({3, 3});
  c.output(c.node("Slice", {x, c.list({-1}), c.list({-99}), c.list({0}), c.list({-1})}));
  c.output(c.node("Pad", {x, c.list({1, 0, -1, 0})})).output(c.transpose(x, {1, 0}));
  EXPECT_THAT(c.planned_operators(), ElementsAre("Slice", "Pad", "Transpose"));
}

TEST(Layout, RunsOfReshapesOrTransposesBecomeOne) {
  RewriteCase reshapes;
  reshapes.output(reshapes.node(
      "Flatten",
      {reshapes.reshape(reshapes.transpose(reshapes.random({2, 1, 6}), {1, 0, 2}), {3, 2, 2})}));
  reshapes.expect_only("Reshape");
  const Graph planned = reshapes.planned();
  EXPECT_TRUE(planned.value(planned.nodes.at(0).inputs.at(1)).per_shape);

  RewriteCase transposes;
  transposes.output(transposes.transpose(
      transposes.transpose(transposes.random({2, 3, 4}), {1, 0, 2}), {0, 2, 1}));
  transposes.expect_only("Transpose");
}

TEST(Layout, AGemmBetweenReshapesIsALinearLayer) {
  RewriteCase c;
  const ValueId rows = c.reshape(c.random({2, 3, 4}), {-1, 4});
  c.output(c.reshape(c.node("Gemm", {rows, c.weights({4, 5}), c.weights({5})}), {2, 3, 5}));
  EXPECT_THAT(c.planned_operators(), ElementsAre("MatMul", "Add"));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(Layout, RandomRunsKeepEveryElementInPlace) {
  std::mt19937 random(7);
  for (int round = 0; round < 150; ++round) {
    RewriteCase c;
    Shape shape = {2, 3, 2, 2};
    ValueId x = c.random(shape);
    for (int step = 0; step < 6; ++step) {
      if (random() % 2 == 0) {
        shape.assign(1 + (random() % 4), 1);
        for (const int64_t factor : {2, 2, 2, 3}) shape[random() % shape.size()] *= factor;
        x = c.reshape(x, shape);
      } else {
        Shape order(shape.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random);
        std::ranges::transform(order, shape.begin(),
                               [before = shape](int64_t axis) { return before[axis]; });
        x = c.transpose(x, order);
      }
      if (step == 5 || random() % 6 == 0) c.output(x);
    }
    ASSERT_TRUE(c.keeps_its_answers(0)) << "round " << round;
  }
}

Attribute branch(std::string name, Graph graph) {
  return {.name = std::move(name),
          .type = AttributeType::Graph,
          .graph = std::make_shared<const Graph>(std::move(graph))};
}

TEST(Cleanup, BodiesTakeInFoldedValuesAndMayBeWrongWhereTheyNeverRun) {
  const auto gathering = [](int64_t index) {
    ModelBuilder body;
    const ValueId table = body.input("table", {2});
    return body.output(body.node("Gather", {table, body.constant<int64_t>({}, {index})})).graph();
  };
  RewriteCase c;
  const bool yes = true;
  const ValueId condition = c.given(Tensor::copy(DType::Bool, {}, &yes, 1).get());
  c.output(c.node("If", {condition, c.node("Neg", {c.weights({2})})},
                  {branch("then_branch", gathering(1)), branch("else_branch", gathering(99)),
                   int_attribute(std::string(kCaptured), 1)}));
  EXPECT_TRUE(c.keeps_its_answers());
  const Node choice = c.planned().nodes.at(0);
  EXPECT_EQ(choice.inputs.size(), 1U);
  EXPECT_TRUE(choice.find("then_branch")->graph->nodes.empty());
}

TEST(Cleanup, ALongChainCollapses) {
  RewriteCase c;
  ValueId x = c.random({2, 3}, Shape{-1, 3});
  for (int i = 0; i < 5001; ++i) x = c.transpose(c.node("Identity", {x}), {1, 0});
  c.output(x);
  EXPECT_THAT(c.planned_operators(), ElementsAre("Transpose"));
}

}  // namespace
}  // namespace tenon::test
