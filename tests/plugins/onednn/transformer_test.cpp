#include <bit>
#include <cmath>

#include "harness.hpp"

namespace tenon::test {
namespace {

TEST(Product, EverySizeOfTileAndPanelMatchesPortable) {
  const Shape sizes[] = {{1, 1, 1},   {1, 900, 50},  {2, 7, 16},    {3, 33, 8},   {4, 64, 24},
                         {5, 5, 100}, {13, 800, 41}, {49, 96, 520}, {450, 16, 9}, {230, 390, 200}};
  for (const Shape& size : sizes) {
    SCOPED_TRACE(::testing::PrintToString(size));
    Network net;
    const ValueId y = net.linear(net.random({size[0], size[1]}), size[1], size[2]);
    net.output(net.node("Relu", {net.node("Add", {net.random({size[0], size[2]}), y})}));
    EXPECT_THAT(checked(net).steps, ElementsAre("product"));
  }
}

TEST(Product, EveryWidthOfALastTileMatchesPortable) {
  Network net;
  const ValueId x = net.random({13, 390});
  for (int64_t columns = 32; columns <= 160; columns += 8) {
    net.output(net.node("Add", {net.random({13, columns}), net.linear(x, 390, columns)}));
  }
  EXPECT_THAT(checked(net).steps, Contains("product").Times(17));
}

TEST(Product, AFewRowsStreamThroughManyWeightsUnpacked) {
  for (const int64_t rows : {1, 7}) {
    Network net;
    const ValueId y = net.linear(net.random({rows, 263}), 263, 1003);
    net.output(net.node("Gelu", {net.node("Add", {net.random({rows, 1003}), y})}));
    EXPECT_THAT(checked(net).steps, ElementsAre("streamed_product"));
  }
}

TEST(Product, WeightsAreHalvedOnlyIfEveryOneFitsBfloat16) {
  Tensor weights = random_tensor({263, 1003});
  auto* values = static_cast<float*>(weights.data());
  for (size_t i = 0; i < weights.size(); ++i) {
    values[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(values[i]) & 0xFFFF0000U);
  }
  const auto steps_for = [&](int64_t rows) {
    Network net;
    net.output(net.node("MatMul", {net.random({rows, 263}), net.constant(weights)}));
    return checked(net).steps;
  };
  EXPECT_THAT(steps_for(1), ElementsAre("product"));
  EXPECT_THAT(steps_for(60), ElementsAre("product"));
  values[weights.size() - 1] = 1.001F;
  EXPECT_THAT(steps_for(1), ElementsAre("streamed_product"));
}

TEST(Product, GemmTakesEveryFormOfItsOperands) {
  for (int form = 0; form < 16; ++form) {
    SCOPED_TRACE(form);
    const bool left_transposed = (form & 1) != 0;
    const bool right_transposed = (form & 2) != 0;
    const Shape right = right_transposed ? Shape{19, 11} : Shape{11, 19};
    Network net;
    net.output(net.node(
        "Gemm",
        {net.random(left_transposed ? Shape{11, 7} : Shape{7, 11}),
         (form & 4) != 0 ? net.weights(right) : net.random(right),
         net.weights((form & 8) != 0 ? Shape{19} : Shape{7, 1})},
        {integer("transA", left_transposed ? 1 : 0), integer("transB", right_transposed ? 1 : 0),
         real("alpha", 0.5F), real("beta", form % 3 == 0 ? 1 : -2)}));
    checked(net);
  }
}

TEST(Product, ComputedOperandsBroadcast) {
  const std::pair<Shape, Shape> cases[] = {{{2, 1, 5, 7}, {3, 7, 4}}, {{7}, {2, 7, 3}},
                                           {{2, 5, 7}, {7}},          {{7}, {7}},
                                           {{2, 250, 70}, {70, 101}}, {{9, 33}, {3, 33, 1}}};
  for (const auto& [left, right] : cases) {
    Network net;
    net.output(net.node("MatMul", {net.random(left), net.random(right)}));
    EXPECT_THAT(checked(net).steps, ElementsAre("matmul"));
  }
}

TEST(Transformer, AHiddenKeyMayHoldNan) {
  for (const int64_t queries : {2, 9}) {
    Tensor keys = random_tensor({1, 2, 21, 5});
    keys.elements<float>()[20 * 5] = NAN;
    Tensor mask = random_tensor({queries, 21});
    for (int64_t q = 0; q < queries; ++q) mask.elements<float>()[(q * 21) + 20] = -INFINITY;
    Network net;
    const auto attend = [&](const Tensor& by, const Attribute& how) {
      net.output(net.node("Attention",
                          {net.random({1, 2, queries, 5}), net.given(keys),
                           net.random({1, 2, 21, 3}), net.given(by)},
                          {how}));
    };
    attend(mask, integer("mask_hides", 1));
    attend(mask, integer("nan_guard", 1));
    attend(random_tensor({queries, 1}), integer("is_causal", 1));
    attend(random_tensor({queries, 17}), integer("is_causal", 0));
    for (const Tensor& output : checked(net).outputs) {
      EXPECT_THAT(elements_of(output),
                  ::testing::AllOf(::testing::Not(IsEmpty()),
                                   ::testing::Each(::testing::Not(::testing::IsNan()))));
    }
  }
}

TEST(Product, LayersOfOneInputShareAProductWhateverTheirWidths) {
  Network net;
  const ValueId x = net.random({2, 9, 20});
  net.output(net.linear(x, 20, 5)).output(net.linear(x, 20, 35));
  net.output(net.node("MatMul", {x, net.weights({20, 16})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("product"));
}

TEST(Transformer, AnEncoderLayerIsSevenStepsAndNoCopy) {
  constexpr int64_t kHidden = 24;
  Network net;
  const auto norm = [&](ValueId a, ValueId b) {
    return net.node("LayerNormalization",
                    {net.node("Add", {a, b}), net.weights({kHidden}), net.weights({kHidden})});
  };
  const ValueId x = net.random({2, 37, kHidden});
  const auto project = [&](ValueId from) { return net.linear(from, kHidden, kHidden); };
  const ValueId attended =
      net.node("Attention", {project(x), project(x), project(x), net.random({2, 1, 1, 37})},
               {integer("q_num_heads", 3), integer("kv_num_heads", 3)});
  const ValueId y = norm(project(attended), x);
  net.output(norm(net.linear(net.node("Gelu", {net.linear(y, kHidden, 96)}), 96, kHidden), y));

  const Outcome outcome = checked(net);
  EXPECT_THAT(outcome.steps, ElementsAre("product", "attention", "product", "layer_norm", "product",
                                         "product", "layer_norm"));
  EXPECT_EQ(outcome.copies, 0);
}

TEST(Transformer, AResidualSumIsFusedIntoLayerNorm) {
  Network net;
  const ValueId sum = net.node("Add", {net.random({3, 5, 43}), net.random({3, 5, 43})});
  net.output(net.node("LayerNormalization", {sum, net.weights({43})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("add_layer_norm"));
}

TEST(Transformer, AttentionTakesSharedHeadsMasksAndFewQueries) {
  for (const int64_t queries : {1, 3, 70}) {
    for (const int64_t causal : {0, 1}) {
      constexpr int64_t kKeys = 45;
      Tensor mask = Tensor::allocate(DType::Bool, {queries, kKeys}).get();
      // The third query sees no key at all.
      for (size_t i = 0; i < mask.size(); ++i) {
        static_cast<bool*>(mask.data())[i] = i % 3 != 1 && i / kKeys != 2;
      }
      Network net;
      net.output(net.node("Attention",
                          {net.random({1, 4, queries, 10}), net.random({1, 2, kKeys, 10}),
                           net.random({1, 2, kKeys, 21}), net.given(mask)},
                          {integer("is_causal", causal)}));
      EXPECT_THAT(checked(net).steps, ElementsAre("attention"));
    }
  }
}

TEST(Transformer, ADecoderCacheMayStartEmpty) {
  for (const int64_t past : {0, 5}) {
    Network net;
    const auto parts = net.node_with_outputs(3, "Split", {net.linear(net.random({1, 2, 8}), 8, 48)},
                                             {integer("axis", 2), integer("num_outputs", 3)});
    const auto heads = [&](ValueId part) {
      return net.node("Transpose", {net.node("Reshape", {part, net.list({1, 2, 4, 4})})},
                      {ints("perm", {0, 2, 1, 3})});
    };
    const auto cached = [&](ValueId part) {
      return net.node("Concat", {net.random({1, 4, past, 4}), heads(part)}, {integer("axis", 2)});
    };
    const ValueId keys = cached(parts[1]);
    const ValueId values = cached(parts[2]);
    net.output(net.node("Attention", {heads(parts[0]), keys, values})).output(keys).output(values);
    EXPECT_THAT(checked(net).steps, ElementsAre("product", "attention"));
  }
}

TEST(Transformer, SoftmaxKeepsNanAndIgnoresMinusInfinity) {
  Tensor logits = random_tensor({4, 19});
  const std::span<float> elements = logits.elements<float>();
  elements[3] = -INFINITY;
  elements[19 + 18] = NAN;
  std::fill_n(&elements[2 * 19], 19, -INFINITY);
  elements[(3 * 19) + 1] = 1e30F;
  Network net;
  net.output(net.node("Softmax", {net.given(logits)}));
  checked(net);
}

}  // namespace
}  // namespace tenon::test
