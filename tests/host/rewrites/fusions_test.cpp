#include <cmath>

#include "host/rewrites/rewrite_case.hpp"

namespace tenon::test {
namespace {

ValueId mean_over(RewriteCase& c, ValueId x, const Shape& axes) {
  return c.node("ReduceMean", {x, c.list(axes)});
}

ValueId root_mean_square(RewriteCase& c, ValueId x, const Shape& axes) {
  return c.node(
      "Sqrt", {c.node("Add", {mean_over(c, c.node("Pow", {x, c.real(2)}), axes), c.real(0.25F)})});
}

ValueId standardised(RewriteCase& c, ValueId x, const Shape& axes) {
  const ValueId centred = c.node("Sub", {x, mean_over(c, x, axes)});
  return c.node("Div", {centred, root_mean_square(c, centred, axes)});
}

TEST(NormFusion, LayerNormIsPutBackWhetherOrNotItsWidthIsDeclared) {
  for (const Shape& declared : {Shape{-1, -1, 4}, Shape{-1, -1, -1}}) {
    RewriteCase c;
    const ValueId plain = standardised(c, c.random({2, 3, 4}, declared), {-1});
    c.output(c.node("Add", {c.weights({4}), c.node("Mul", {plain, c.weights({4})})}));
    c.expect_only("LayerNormalization");
  }
}

TEST(NormFusion, LayerNormMayCoverSeveralAxesAndLackItsScale) {
  RewriteCase c;
  c.output(standardised(c, c.random({2, 2, 3, 4}, Shape(4, -1)), {3, 2}));
  c.expect_only("LayerNormalization");
}

TEST(NormFusion, AnInnerAxisIsNoLayerNorm) {
  RewriteCase c;
  c.output(standardised(c, c.random({2, 3, 3}), {1}));
  c.expect_none("LayerNormalization");
}

TEST(NormFusion, AScaleThatBroadcastsOrIsTheSecondStaysOutside) {
  RewriteCase c;
  c.output(c.node("Mul", {standardised(c, c.random({3, 1}), {1}), c.weights({4})}));
  c.output(c.node(
      "Mul", {c.node("LayerNormalization", {c.random({3, 4}), c.weights({4})}), c.weights({4})}));
  EXPECT_THAT(c.planned_operators(),
              ElementsAre("LayerNormalization", "Mul", "LayerNormalization", "Mul"));
  EXPECT_TRUE(c.keeps_its_answers());
}

TEST(NormFusion, RmsNormIsPutBack) {
  RewriteCase c;
  const ValueId x = c.random({3, 4});
  const ValueId inverse = c.node("Div", {c.real(1), root_mean_square(c, x, {-1})});
  c.output(c.node("Mul", {c.weights({4}), c.node("Mul", {x, inverse})}));
  c.expect_only("RMSNormalization");
}

ValueId gate(RewriteCase& c, const std::string& curve, ValueId argument) {
  return c.node("Add", {c.node(curve, {argument}), c.real(1)});
}

TEST(GeluFusion, TheHalfMayStandAnywhere) {
  for (int place = 0; place < 3; ++place) {
    RewriteCase c;
    const auto halved_at = [&](int here, ValueId id) {
      return here == place ? c.node("Mul", {c.real(0.5), id}) : id;
    };
    const ValueId x = c.random({40});
    const ValueId erf = gate(c, "Erf", c.node("Div", {x, c.real(std::sqrt(2.0F))}));
    c.output(halved_at(0, c.node("Mul", {halved_at(1, x), halved_at(2, erf)})));
    c.expect_only("Gelu");
  }
}

void add_tanh_gelu(RewriteCase& c, bool factored, float cubic) {
  const ValueId x = c.random({40});
  const auto times = [&](ValueId a, ValueId b) { return c.node("Mul", {a, b}); };
  const ValueId argument =
      factored ? times(times(x, c.real(0.7978845608F)),
                       c.node("Add", {c.real(1), times(times(c.real(cubic), x), x)}))
               : times(c.node("Add", {x, times(c.node("Pow", {x, c.real(3)}), c.real(cubic))}),
                       c.real(0.7978845608F));
  c.output(times(times(x, c.real(0.5)), gate(c, "Tanh", argument)));
}

TEST(GeluFusion, TheTanhFormIsKnownHoweverItsPolynomialIsWritten) {
  for (const bool factored : {false, true}) {
    RewriteCase c;
    add_tanh_gelu(c, factored, 0.044715F);
    c.expect_only("Gelu");
    EXPECT_EQ(c.planned().nodes.at(0).get_string("approximate"), "tanh");
  }
}

TEST(GeluFusion, OtherCoefficientsAreNoGelu) {
  RewriteCase c;
  add_tanh_gelu(c, false, 0.045F);
  c.expect_none("Gelu");
}

ValueId batch_norm(RewriteCase& c, ValueId x) {
  return c.node(
      "BatchNormalization",
      {x, c.weights({4}), c.weights({4}), c.weights({4}), c.constant<float>({4}, {1, 2, 0.5, 0})},
      {float_attribute("epsilon", 0.1F)});
}

TEST(ConvFusion, BatchNormIsFoldedIntoTheWeights) {
  for (const bool has_bias : {false, true}) {
    RewriteCase c;
    const ValueId conv =
        c.node("Conv",
               {c.random({2, 4, 5, 5}), c.weights({4, 2, 3, 3}), has_bias ? c.weights({4}) : kNone},
               {int_attribute("group", 2)}, "conv");
    c.output(batch_norm(c, conv));
    c.expect_only("Conv");
    EXPECT_EQ(c.planned().nodes.at(0).name, "conv");
  }
}

TEST(ConvFusion, AConvWithAnotherReaderIsNotRunTwice) {
  RewriteCase c;
  const ValueId conv = c.node("Conv", {c.random({1, 2, 5}), c.weights({4, 2, 3})});
  c.output(batch_norm(c, conv)).output(conv);
  EXPECT_THAT(c.planned_operators(), ElementsAre("Conv", "BatchNormalization"));
}

void add_padded_conv(RewriteCase& c, const Shape& pads, float fill) {
  const ValueId padded = c.node("Pad", {c.random({1, 2, 4, 5}), c.list(pads), c.real(fill)});
  c.output(
      c.node("Conv", {padded, c.weights({3, 2, 3, 3})}, {ints_attribute("pads", {1, 0, 0, 0})}));
}

TEST(ConvFusion, OnlyZerosAroundTheImageBecomeItsPadding) {
  RewriteCase zeros;
  add_padded_conv(zeros, {0, 0, 0, 1, 0, 0, 2, 3}, 0);
  zeros.expect_only("Conv");
  for (const auto& [pads, fill] : {std::pair(Shape{0, 0, 1, 1, 0, 0, 1, 1}, 1.0F),
                                   {{1, 0, 0, 0, 0, 0, 0, 0}, 0},
                                   {{0, 0, -1, 0, 0, 0, 0, 0}, 0}}) {
    RewriteCase c;
    add_padded_conv(c, pads, fill);
    EXPECT_THAT(c.planned_operators(), ElementsAre("Pad", "Conv"));
  }
}

TEST(PoolFusion, AMeanOverTheImageIsAGlobalPool) {
  RewriteCase c;
  c.output(mean_over(c, c.random({2, 3, 4, 5}), {-1, -2}));
  c.expect_only("GlobalAveragePool");
}

}  // namespace
}  // namespace tenon::test
