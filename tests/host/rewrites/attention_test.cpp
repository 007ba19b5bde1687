#include <functional>
#include <limits>

#include "host/rewrites/rewrite_case.hpp"

namespace tenon::test {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// BERT's attention, with a batch of 2, 3 heads of 4, and 5 keys. Tests replace its steps.
struct SpelledOut : RewriteCase {
  using RewriteCase::RewriteCase;
  using Step = std::function<ValueId(ValueId)>;

  int64_t queries = 5;
  Step on_input = std::identity();
  Step on_query = std::identity();
  Step on_key = [this](ValueId k) { return transpose(k, {0, 2, 3, 1}); };
  Step on_scores = [this](ValueId scores) { return node("Div", {scores, real(3)}); };
  Step on_weights = std::identity();
  Step on_output = std::identity();

  ValueId heads(int64_t length) {
    return reshape(on_input(random({2, length, 12}, Shape{-1, -1, 12})), {0, 0, 3, 4});
  }

  void build() {
    const ValueId q = on_query(transpose(heads(queries), {0, 2, 1, 3}));
    const ValueId scores = on_scores(node("MatMul", {q, on_key(heads(5))}));
    const ValueId weights = on_weights(node("Softmax", {scores}, {int_attribute("axis", 3)}));
    const ValueId mixed = node("MatMul", {weights, transpose(heads(5), {0, 2, 1, 3})});
    output(on_output(reshape(transpose(mixed, {0, 2, 1, 3}), {0, 0, 12})));
  }

  /// Hides two keys from the first sample, and all from the second.
  ValueId padding(float hidden) {
    return given(Tensor::copy<float>({2, 1, 1, 5}, {0, 0, 0, hidden, hidden, hidden, hidden, hidden,
                                                    hidden, hidden})
                     .get());
  }
  ValueId is_padding() { return node("Less", {padding(-1), real(0)}); }

  Step cast_to(DType dtype) {
    return [this, dtype](ValueId x) {
      return node("Cast", {x}, {int_attribute("to", static_cast<int64_t>(dtype))});
    };
  }

  Step guard() {
    return [this](ValueId weights) {
      return node("Where", {node("IsNaN", {weights}), real(0), weights});
    };
  }

  void expect_fused(size_t rank) {
    expect_none("Softmax");
    const Graph fused = planned();
    const auto attention = std::ranges::find(fused.nodes, "Attention", &Node::op);
    ASSERT_NE(attention, fused.nodes.end());
    EXPECT_EQ(fused.value(attention->inputs[0]).shape->size(), rank);
  }
};

TEST(AttentionFusion, TakesInTheSplittingAndMergingOfHeads) {
  for (const int64_t queries : {5, 2, 1}) {
    SpelledOut c;
    c.queries = queries;
    c.build();
    c.expect_fused(3);
    EXPECT_THAT(c.planned_operators(), ElementsAre("Attention"));
  }
  SpelledOut c;
  c.build();
  c.expect_only("Attention");
}

TEST(AttentionFusion, Float16IsFusedUnlessTwoMasksCouldOverflow) {
  for (const int masks : {1, 2}) {
    SpelledOut model;
    model.on_input = model.cast_to(DType::Float16);
    model.on_output = model.cast_to(DType::Float32);
    model.on_scores = [&](ValueId scores) {
      scores = model.node("Div", {scores, model.on_input(model.real(3))});
      for (int i = 0; i < masks; ++i) {
        scores = model.node("Add", {scores, model.on_input(model.padding(-2))});
      }
      return scores;
    };
    model.build();
    // The reference rounds after each node.
    EXPECT_TRUE(model.keeps_its_answers(5e-3));
    const Names operators = model.planned_operators();
    EXPECT_EQ(std::ranges::count(operators, "Attention"), masks == 1 ? 1 : 0);
  }
}

TEST(AttentionFusion, Float16MayBeFilledWithItsLowestAndTakeItsSoftmaxInFloat32) {
  for (const bool widens : {false, true}) {
    SpelledOut model;
    model.on_input = model.cast_to(DType::Float16);
    model.on_output = model.cast_to(DType::Float32);
    model.on_scores = [&](ValueId scores) {
      const ValueId lowest = model.on_input(model.real(-65504));
      scores = model.node("Where", {model.is_padding(), lowest, scores});
      return widens ? model.on_output(scores) : scores;
    };
    if (widens) model.on_weights = model.on_input;
    model.build();
    EXPECT_TRUE(model.keeps_its_answers(5e-3));
    const Names operators = model.planned_operators();
    EXPECT_EQ(std::ranges::count(operators, "Attention"), 1);
  }
}

TEST(AttentionFusion, SeesThroughTheSoftmaxOfOpset11) {
  SpelledOut c(11);
  c.build();
  c.expect_only("Attention");
}

TEST(AttentionFusion, KnowsPyTorchsSplitScaleAndItsRoundaboutTranspose) {
  SpelledOut c;
  c.on_query = [&](ValueId q) { return c.node("Mul", {q, c.real(0.7F)}); };
  c.on_key = [&](ValueId k) {
    const ValueId stacked = c.reshape(c.transpose(k, {0, 2, 1, 3}), {6, 5, 4});
    return c.node("Mul", {c.reshape(c.transpose(stacked, {0, 2, 1}), {2, 3, 4, 5}), c.real(0.7F)});
  };
  c.on_scores = std::identity();
  c.on_weights = c.guard();
  c.build();
  c.expect_only("Attention");
}

// Without the guard, a row of -inf gives NaN; with it, zeros; a row of the lowest float, the mean.
TEST(AttentionFusion, FullyMaskedRowsKeepTheirAnswers) {
  for (const float hidden : {kMinusInfinity, kLowest, -1e4F}) {
    for (const bool guarded : {false, true}) {
      SCOPED_TRACE(::testing::Message() << hidden << (guarded ? " guarded" : ""));
      SpelledOut c;
      c.on_scores = [&](ValueId scores) { return c.node("Add", {c.padding(hidden), scores}); };
      if (guarded) c.on_weights = c.guard();
      c.build();
      EXPECT_THAT(c.planned_operators(), Contains("Attention"));
      EXPECT_TRUE(c.keeps_its_answers(hidden == -1e4F ? 1e-3 : 1e-5));  // sums near 1e4 are coarse
    }
  }
}

TEST(AttentionFusion, ANaNThatAWhereHidesStaysHidden) {
  SpelledOut c;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  c.on_key = [&](ValueId k) {
    const ValueId spoilt = c.node("Add", {k, c.constant<float>({5, 1, 1}, {0, 0, 0, 0, nan})});
    return c.transpose(spoilt, {0, 2, 3, 1});
  };
  c.on_scores = [&](ValueId scores) {
    return c.node("Where", {c.is_padding(), c.real(kLowest), scores});
  };
  c.build();
  c.expect_fused(3);
}

TEST(AttentionFusion, ANaNThatTheGuardHidesStaysHidden) {
  for (const float bad : {NAN, INFINITY}) {
    SpelledOut c;
    c.on_query = [&](ValueId q) {
      return c.node("Add", {q, c.constant<float>({3, 1, 1}, {0, bad, 0})});
    };
    c.on_weights = c.guard();
    c.build();
    EXPECT_THAT(c.planned_operators(), Contains("Attention"));
    EXPECT_TRUE(c.keeps_its_answers(1e-5));
  }
}

TEST(AttentionFusion, AMaskByWhereIsTakenOnlyIfAddingItIsTheSame) {
  for (const float fill : {kMinusInfinity, kLowest, -1e4F}) {
    SpelledOut c;
    c.on_scores = [&](ValueId scores) {
      return c.node("Where", {c.is_padding(), c.real(fill), scores});
    };
    c.build();
    c.expect_none(fill == -1e4F ? "Attention" : "Softmax");
  }
}

TEST(AttentionFusion, ABiasAndAMaskAreCombined) {
  SpelledOut c;
  c.on_scores = [&](ValueId scores) {
    const ValueId biased = c.node("Add", {scores, c.weights({3, 5, 5})});
    return c.node("Where", {c.node("Not", {c.is_padding()}), biased, c.real(kLowest)});
  };
  c.build();
  c.expect_fused(3);
}

TEST(AttentionFusion, AMaskThatBroadcastsOverKeysIsWidened) {
  SpelledOut c;
  c.on_scores = [&](ValueId scores) { return c.node("Add", {scores, c.random({5, 1})}); };
  c.build();
  c.expect_fused(3);
  const Graph fused = c.planned();
  EXPECT_EQ(fused.value(fused.nodes.back().inputs.at(3)).shape, Shape({5, 5}));
}

TEST(AttentionFusion, ACacheOfKeysGivesTheFormByHead) {
  SpelledOut c;
  c.on_key = [&](ValueId) {
    const ValueId keys = c.node("Concat", {c.random({2, 3, 4, 4}), c.random({2, 3, 1, 4})},
                                {int_attribute("axis", 2)});
    c.output(keys);
    return c.transpose(keys, {0, 1, 3, 2});
  };
  c.build();
  c.expect_fused(4);
}

TEST(AttentionFusion, HeadsMayBeFoldedIntoTheBatch) {
  for (const bool mask_by_head : {false, true}) {
    SpelledOut c;
    ValueId scores = c.node("MatMul", {c.random({6, 2, 4}), c.random({6, 4, 5})});
    scores = mask_by_head
                 ? c.reshape(c.node("Add", {c.reshape(scores, {2, 3, 2, 5}), c.padding(kLowest)}),
                             {6, 2, 5})
                 : c.node("Add", {scores, c.random({6, 1, 5})});
    c.output(c.node("MatMul", {c.node("Softmax", {scores}), c.random({6, 5, 7})}));
    c.expect_fused(4);
  }
}

TEST(AttentionFusion, LeavesWhatAttentionCannotSay) {
  const std::vector<std::function<void(SpelledOut&)>> changes = {
      [](SpelledOut& c) {
        c.on_weights = [&](ValueId weights) { return c.output(weights), weights; };
      },
      [](SpelledOut& c) {
        c.on_scores = [&](ValueId scores) { return c.node("Mul", {scores, c.real(-1)}); };
      },
      [](SpelledOut& c) {
        c.on_scores = [&](ValueId scores) {
          return c.node("Mul", {c.node("Add", {scores, c.padding(-1)}), c.real(2)});
        };
      },
      [](SpelledOut& c) { c.on_key = [&](ValueId) { return c.random({1, 1, 4, 5}); }; },
  };
  for (const auto& change : changes) {
    SpelledOut c;
    change(c);
    c.build();
    c.expect_none("Attention");
  }
}

}  // namespace
}  // namespace tenon::test
