// Folding, repeated work, and nodes that do nothing.
#include <functional>
#include <numeric>
#include <random>

#include "graph/rewrites.hpp"
#include "host/rewrites/rewrite_case.hpp"
#include "onnx/import.hpp"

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

ValueId measured(RewriteCase& c, ValueId x, int64_t axis) {
  return c.node(
      "Unsqueeze",
      {c.node("Gather", {c.node("Shape", {x}), c.constant<int64_t>({}, {axis})}), c.list({0})});
}

ValueId joined(RewriteCase& c, std::vector<ValueId> parts) {
  return c.node("Concat", std::move(parts), {int_attribute("axis", 0)});
}

// What is left after the rewrites for a method is what each new shape has to go through.
Graph simplified_without_folding(const RewriteCase& c) {
  struct NoKernels : Evaluator {
    Result<std::vector<ConstantPtr>> evaluate(const Graph&, const Node&) override {
      return std::vector<ConstantPtr>();
    }
  } evaluator;
  const std::string file = c.bytes();
  Graph graph = import_onnx(copy_bytes(file.data(), file.size()), {}).get().graph;
  simplify(graph, evaluator).get();
  return graph;
}

TEST(SharedSizes, LayersThatEachMeasureTheirInputShareOneMeasurement) {
  RewriteCase c;
  ValueId x = c.random({2, 3, 4}, Shape{-1, -1, 4});
  for (int layer = 0; layer < 10; ++layer) {
    const ValueId product = c.node("Gemm", {c.reshape(x, {-1, 4}), c.weights({4, 4})});
    x = c.node(
        "Add",
        {x, c.node("Reshape",
                   {product, joined(c, {measured(c, x, 0), measured(c, x, 1), c.list({4})})})});
  }
  c.output(x);
  const Graph graph = simplified_without_folding(c);
  EXPECT_EQ(std::ranges::count(graph.nodes, "Shape", &Node::op), 1);
  EXPECT_EQ(graph.nodes.size(), 1U + (10 * 4));  // no layer has more than its own work
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(SharedSizes, AZeroThatCopiesADimensionIsNotMistakenForASize) {
  RewriteCase c;
  const ValueId zero = measured(c, c.random({0}, Shape{-1}), 0);
  const ValueId copied =
      c.node("Reshape", {c.random({3, 2}, Shape{-1, 2}), joined(c, {zero, c.list({2})})});
  c.output(measured(c, copied, 0));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(SharedSizes, WhatAFileDeclaresOfInnerValuesIsNotTrusted) {
  RewriteCase c;
  const ValueId inner = c.node("Relu", {c.random({3}, Shape{-1})});
  c.graph().value(inner) = {"inner", DType::Float32, Shape{1}};
  c.output(c.node("Shape", {inner}));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(SharedSizes, RandomModelsMeasureWhatTheyDidBefore) {
  std::mt19937 random(11);
  for (int round = 0; round < 100; ++round) {
    RewriteCase c;
    const auto size = [&] { return static_cast<int64_t>(1 + (random() % 3)); };
    const Shape shape = {size(), size(), 2};
    ValueId x = c.random(shape, Shape{-1, -1, 2});
    const auto axis = [&] { return size() - 1; };
    const auto ones = [&] { return c.random({1, 1, 1}, Shape(3, -1)); };
    const std::vector<std::function<ValueId()>> steps = {
        [&] { return c.node("Add", {ones(), x}); },
        [&] { return c.transpose(x, {1, 2, 0}); },
        [&] { return c.node("Concat", {x, x}, {int_attribute("axis", axis() - 3)}); },
        [&] { return c.node("ReduceMax", {x, c.list({axis()})}); },
        [&] { return c.node("Slice", {x, c.list({0}), c.list({2}), c.list({axis()})}); },
        [&] { return c.node("Gather", {x, c.list({0, -1})}, {int_attribute("axis", axis())}); },
        [&] { return c.node("MatMul", {x, c.transpose(x, {0, 2, 1})}); },
        [&] { return c.node("Expand", {ones(), c.node("Shape", {x})}); },
        [&] {
          return c.node("Reshape", {x, joined(c, {measured(c, x, axis()), c.list({-1, 1})})});
        },
        [&] {
          return c.node("Reshape",
                        {x, joined(c, {c.list({0, 1}),
                                       c.node("Mul", {measured(c, x, 1), measured(c, x, -1)})})});
        },
        [&] {
          return c.node("Unsqueeze", {c.node("Flatten", {x}, {int_attribute("axis", axis() - 1)}),
                                      c.list({axis()})});
        },
    };
    for (int step = 0; step < 6; ++step) {
      x = steps[random() % steps.size()]();
      c.output(c.node("Shape", {x})).output(measured(c, x, axis()));
    }
    ASSERT_TRUE(c.keeps_its_answers()) << "round " << round;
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
