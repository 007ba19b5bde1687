// One placement serves many shapes, and never one for which it does not hold.
#include <functional>
#include <random>

#include "host/rewrites/rewrite_case.hpp"

namespace tenon::test {
namespace {

using Runs = std::vector<std::vector<Shape>>;

// A decoder's layer as PyTorch exports it, with a cache. Returns the new state and the new keys.
std::pair<ValueId, ValueId> decoder_layer(RewriteCase& c, ValueId x, ValueId past, ValueId mask) {
  const auto heads = [&](ValueId flat) {
    const ValueId target = c.joined({c.measured(flat, 0), c.measured(flat, 1), c.list({3, 4})});
    return c.transpose(c.node("Reshape", {flat, target}), {0, 2, 1, 3});
  };
  const ValueId q = heads(c.node("MatMul", {x, c.weights({12, 12})}));
  const ValueId keys = c.node("Concat", {past, heads(x)}, {int_attribute("axis", 2)});
  const ValueId scores = c.node("MatMul", {q, c.transpose(keys, {0, 1, 3, 2})});
  const ValueId weights = c.node("Softmax", {c.node("Add", {scores, mask})});
  const ValueId mixed = c.transpose(c.node("MatMul", {weights, keys}), {0, 2, 1, 3});
  const ValueId merged =
      c.node("Reshape", {mixed, c.joined({c.measured(x, 0), c.measured(x, 1), c.list({-1})})});
  const ValueId square = c.node("ReduceMean", {c.node("Mul", {merged, merged}), c.list({-1})});
  const ValueId root = c.node("Sqrt", {c.node("Add", {square, c.real(1e-5F)})});
  return {c.node("Add", {x, c.node("Mul", {c.node("Div", {merged, root}), c.weights({12})})}),
          keys};
}

void build_decoder(RewriteCase& c) {
  ValueId x = c.random({1, 2, 12}, Shape{-1, -1, 12});
  const ValueId past = c.random({1, 3, 5, 4}, Shape{-1, 3, -1, 4});
  const ValueId total = c.node("Add", {c.measured(past, 2), c.measured(x, 1)});
  const ValueId lowest = c.node("Expand", {c.real(-1e9F), c.joined({c.measured(x, 1), total})});
  const ValueId diagonal = c.node("Squeeze", {c.node("Add", {c.measured(past, 2), c.list({1})})});
  const ValueId mask = c.node("Trilu", {lowest, diagonal});
  for (int layer = 0; layer < 3; ++layer) {
    const auto [next, keys] = decoder_layer(c, x, past, mask);
    x = next;
    c.output(keys);
  }
  c.output(x);
}

TEST(NewShapes, ADecoderIsPlacedOnceForItsPromptAndOnceForItsTokens) {
  RewriteCase c;
  build_decoder(c);
  ASSERT_THAT(c.planned_operators(), Contains("Attention"));
  Runs runs = {{{1, 20, 12}, {1, 3, 0, 4}}};
  for (int64_t seen = 20; seen < 40; ++seen) runs.push_back({{1, 1, 12}, {1, 3, seen, 4}});
  runs.push_back({{1, 9, 12}, {1, 3, 0, 4}});
  EXPECT_EQ(c.placements_for(runs), 2U);
}

TEST(NewShapes, SizesThatWereEqualByChanceMayDiffer) {
  RewriteCase c;
  build_decoder(c);
  Runs runs;
  for (const int64_t batch : {3, 1, 2}) {
    for (const int64_t length : {3, 4, 1, 2}) {
      for (const int64_t seen : {3, 0, 1, 4})
        runs.push_back({{batch, length, 12}, {batch, 3, seen, 4}});
    }
  }
  EXPECT_LT(c.placements_for(runs), runs.size() / 2);
}

TEST(NewShapes, ANodeThatDidNothingAtOneShapeMayWorkAtAnother) {
  RewriteCase c;
  const ValueId x = c.random({1}, Shape{-1});
  c.output(c.node("Neg", {c.node("Slice", {x, c.list({0}), c.list({4})})}));
  EXPECT_EQ(c.placements_for({{{2}}, {{3}}, {{9}}, {{7}}, {{4}}}), 2U);
}

TEST(NewShapes, PadsThatFollowTheSizeGetAPlacementOfTheirOwn) {
  RewriteCase c;
  c.output(c.node("Conv", {c.random({1, 1, 4}, Shape{1, 1, -1}), c.weights({2, 1, 3})},
                  {string_attribute("auto_pad", "SAME_UPPER"), ints_attribute("strides", {2})}));
  Runs runs;
  for (int64_t size = 8; size < 20; ++size) runs.push_back({{1, 1, size}});
  EXPECT_EQ(c.placements_for(runs), 2U);
}

TEST(NewShapes, PartsFollowTheShape) {
  RewriteCase c;
  const ValueId x = c.random({1, 4, 3}, Shape{-1, 4, -1});
  c.output(c.node("GroupNormalization", {x, c.weights({4}), c.weights({4})},
                  {int_attribute("num_groups", 2)}));
  const ValueId image = c.node("Unsqueeze", {x, c.list({2})});
  c.output(c.node("DepthToSpace", {image}, {int_attribute("blocksize", 2)}));
  c.output(c.node("Einsum", {x, x}, {string_attribute("equation", "bci,bcj->bij")}));
  EXPECT_EQ(c.placements_for({{{3, 4, 5}}, {{5, 4, 7}}, {{6, 4, 9}}}), 1U);
}

TEST(NewShapes, AWeightCutByAMeasuredSizeIsFixedUnlessItVaries) {
  RewriteCase c;
  const ValueId x = c.random({2, 3}, Shape{-1, -1});
  const ValueId rows = c.node("Slice", {c.weights({9, 5}), c.list({0}), c.measured(x, 1)});
  c.output(c.node("MatMul", {x, rows}));
  const Graph planned = c.planned();
  EXPECT_FALSE(planned.value(planned.nodes.at(0).inputs.at(1)).per_shape);
  EXPECT_EQ(c.placements_for({{{2, 3}}, {{4, 3}}, {{6, 3}}}), 1U);
  EXPECT_EQ(c.placements_for({{{2, 3}}, {{2, 4}}, {{2, 6}}, {{2, 7}}}), 2U);
}

TEST(NewShapes, ALaterStageSeesThisShapesSizes) {
  RewriteCase c;
  const ValueId x = c.random({3}, Shape{-1});
  const ValueId kept = c.node("Compress", {x, c.node("Greater", {x, c.real(-2)})});
  c.output(c.node("Expand", {kept, c.joined({c.measured(x, 0), c.list({1})})}));
  EXPECT_EQ(c.placements_for({{{3}}, {{5}}, {{4}}, {{7}}}), 2U);
}

TEST(NewShapes, ABadShapeNamesItsNodeAfterAGoodOne) {
  ModelBuilder model;
  model.output(model.node("Add", {model.input("a", {-1}), model.input("b", {-1})}, {}, "sum"));
  const Module module = Module::load(fallback_host(), model.program()).get();
  const auto run = [&](int64_t a, int64_t b) {
    return failure_of(module.run(std::vector{random_tensor({a}), random_tensor({b})}));
  };
  EXPECT_EQ(run(3, 1), "no error");
  EXPECT_EQ(run(3, 2), R"(node "sum" (Add): shapes [3] and [2] do not broadcast)");
  EXPECT_EQ(run(4, 4), "no error");
}

TEST(NewShapes, AZeroThatCopiesADimensionIsNotMistakenForASize) {
  RewriteCase c;
  const ValueId size = c.measured(c.random({3}, Shape{-1}), 0);
  const ValueId copied =
      c.node("Reshape", {c.random({3, 2}, Shape{-1, 2}), c.joined({size, c.list({2})})});
  c.output(c.measured(copied, 0));
  EXPECT_EQ(c.placements_for({{{3}, {3, 2}}, {{0}, {5, 2}}, {{0}, {4, 2}}}), 2U);
}

TEST(NewShapes, WhatAFileDeclaresOfInnerValuesIsNotTrusted) {
  RewriteCase c;
  const ValueId inner = c.node("Relu", {c.random({3}, Shape{-1})});
  c.graph().value(inner) = {"inner", DType::Float32, Shape{1}};
  c.output(c.node("Shape", {inner}));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(NewShapes, RandomModelsKeepTheirAnswersAtRandomShapes) {
  std::mt19937 random(11);
  const auto size = [&] { return static_cast<int64_t>(1 + (random() % 3)); };
  const auto axis = [&] { return size() - 1; };
  size_t placements = 0;
  constexpr size_t kRounds = 40;
  constexpr size_t kRuns = 8;
  for (size_t round = 0; round < kRounds; ++round) {
    SCOPED_TRACE(round);
    RewriteCase c;
    ValueId x = c.random({1, 1, 2}, Shape{-1, -1, 2});
    const ValueId one = c.random({1, 1, 1}, Shape(3, -1));
    const std::vector<std::function<ValueId()>> steps = {
        [&] { return c.node("Add", {one, x}); },
        [&] { return c.transpose(x, {1, 2, 0}); },
        [&] { return c.transpose(x, {1, 0, 2}); },
        [&] { return c.node("Concat", {x, x}, {int_attribute("axis", axis() - 3)}); },
        [&] { return c.node("ReduceMax", {x, c.list({axis()})}); },
        [&] { return c.node("Slice", {x, c.list({0}), c.list({2}), c.list({axis()})}); },
        [&] { return c.node("Gather", {x, c.list({0, -1})}, {int_attribute("axis", axis())}); },
        [&] { return c.node("MatMul", {x, c.transpose(x, {0, 2, 1})}); },
        [&] { return c.node("Expand", {one, c.node("Shape", {x})}); },
        [&] { return c.node("Reshape", {x, c.joined({c.measured(x, axis()), c.list({-1, 1})})}); },
        [&] {
          const ValueId inner = c.node("Mul", {c.measured(x, 1), c.measured(x, -1)});
          return c.node("Reshape", {x, c.joined({c.list({0, 1}), inner})});
        },
        [&] {
          return c.node("Unsqueeze", {c.node("Flatten", {x}, {int_attribute("axis", axis() - 1)}),
                                      c.list({axis()})});
        },
    };
    for (int step = 0; step < 6; ++step) {
      x = steps[random() % steps.size()]();
      if (random() % 3 == 0) c.output(c.measured(x, axis()));
    }
    c.output(x);
    Runs runs;
    runs.reserve(kRuns);
    for (size_t run = 0; run < kRuns; ++run)
      runs.push_back({{size() + axis(), size() + axis(), 2}, {1, 1, 1}});
    placements += c.placements_for(runs);
  }
  EXPECT_LT(placements, kRounds * kRuns / 2);
}

}  // namespace
}  // namespace tenon::test
