#include "base/elements.hpp"
#include "base/text.hpp"
#include "examples.hpp"
#include "graph/operators.hpp"
#include "notation.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

// The graph of a node's parts; it has no nodes if there are none.
Graph parts_of(std::string_view text) {
  OneNode example = read_node(text);
  normalise_and_infer(example).get();
  NoEvaluator evaluator;
  GraphBuilder builder(example.graph, evaluator);
  decompose(builder, example.node);
  return example.graph;
}

std::string operators_of_parts(std::string_view text) {
  std::vector<std::string> names;
  for (const Node& part : parts_of(text).nodes) names.push_back(part.op);
  return join(names, " ");
}

Result<std::vector<Tensor>> run_whole(std::string_view text) {
  OneNode example = read_node(text);
  example.graph.nodes = {example.node};
  return run_on_portable(example.graph, random_inputs(example.graph));
}

// `expected` holds the elements of each output.
void expect_answer(std::string_view text, const std::vector<std::vector<float>>& expected) {
  SCOPED_TRACE(text);
  const auto outputs = run_whole(text);
  ASSERT_OK(outputs);
  ASSERT_EQ(outputs->size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_THAT(elements_of((*outputs)[i]),
                testing::Pointwise(testing::FloatNear(1e-4F), expected[i]));
  }
}

TEST(Parts, AgreeWithTheKernelsThatTakeTheOperatorWhole) {
  for (const Example& example : operator_examples()) {
    const OneNode whole = read_node(example.node);
    if (!has_decomposition(whole.node)) continue;
    SCOPED_TRACE(example.node);
    const Graph parts = parts_of(example.node);
    if (parts.nodes.empty() && needs_all_parts(whole.node)) continue;  // a form that has none
    const auto expected = run_whole(example.node);
    const auto actual = run_on_portable(parts, random_inputs(parts));
    ASSERT_OK(expected);
    ASSERT_OK(actual);
    for (size_t i = 0; i < expected->size(); ++i) {
      EXPECT_TRUE(same_answer((*actual)[i], (*expected)[i]));
    }
  }
}

TEST(Parts, ScaleAHalfPrecisionProductBeforeItIsRounded) {
  const auto outputs = run_whole(
      "com.microsoft::FusedMatMul float16[1,1]{1024} float16[1,1]{1024} alpha=0.0009765625");
  ASSERT_OK(outputs);
  EXPECT_EQ(element_at(outputs->at(0), 0), 1024);
}

TEST(Parts, CarryTheNameAndOriginsOfTheirNode) {
  const Graph parts = parts_of("HardSwish [2]");
  ASSERT_EQ(parts.nodes.size(), 2U);
  EXPECT_EQ(parts.nodes[0].name, "n/HardSigmoid");
  EXPECT_EQ(parts.nodes[0].origins, std::vector<int32_t>{0});
  EXPECT_EQ(parts.nodes[1].outputs, parts.outputs);
}

TEST(Parts, OfFusionsAreTheLargestStandardOperators) {
  EXPECT_EQ(operators_of_parts("com.microsoft::BiasGelu [2,3] [3]"), "Add Gelu");
  EXPECT_EQ(operators_of_parts("com.microsoft::SkipLayerNormalization [1,2,3] [1,2,3] [3]"),
            "Add LayerNormalization");
  EXPECT_EQ(operators_of_parts("com.microsoft::Attention [1,2,4] [4,12] [12] num_heads=2"),
            "MatMul Add Split Attention");
}

TEST(Parts, AreNotGivenForWhatTheyCannotExpress) {
  EXPECT_EQ(operators_of_parts("Dropout [2] []{0.5} bool[]{1}"), "");
  EXPECT_EQ(operators_of_parts("com.microsoft::Attention [1,2,4] [4,12] num_heads=2 do_rotary=1"),
            "");
  EXPECT_THAT(
      failure_of(run_whole("com.microsoft::Attention [1,2,4] [4,12] num_heads=2 do_rotary=1")),
      HasSubstr("Attention"));
}

TEST(Parts, RearrangeBlocks) {
  expect_answer("DepthToSpace [1,8,1,1]{0,1,2,3,4,5,6,7} blocksize=2", {{0, 2, 4, 6, 1, 3, 5, 7}});
  expect_answer("DepthToSpace [1,8,1,1]{0,1,2,3,4,5,6,7} blocksize=2 mode=CRD",
                {{0, 1, 2, 3, 4, 5, 6, 7}});
  expect_answer("SpaceToDepth [1,1,2,4]{0,1,2,3,4,5,6,7} blocksize=2", {{0, 2, 1, 3, 4, 6, 5, 7}});
  expect_answer("CenterCropPad [1,5]{1,2,3,4,5} {2,2}", {{2, 3, 0, 0}});
}

TEST(Parts, Normalise) {
  expect_answer("InstanceNormalization [1,2,2]{1,3,10,30} [2]{1,2} [2]{0,5}", {{-1, 1, 3, 7}});
  expect_answer("GroupNormalization [1,2,1]{1,3} [2]{1,2} [2]{0,5} num_groups=1", {{-1, 7}});
  expect_answer("MeanVarianceNormalization [2,2]{1,10,3,30} axes=0", {{-1, -1, 1, 1}});
  expect_answer("LpNormalization [2,2]{3,4,0,0}", {{0.6F, 0.8F, 0, 0}});
  expect_answer("LpNormalization [2]{1,-3} p=1", {{0.25F, -0.75F}});
}

// With zero queries, attention is the mean of the values that each query may see.
TEST(Parts, AttendOnlyToVisibleKeys) {
  const std::string node = "Attention [1,1,2,1]{0,0} [1,1,3,1] [1,1,3,1]{1,3,8} ";
  expect_answer(node + "bool[2,3]{1,0,1,0,0,0} softcap=1", {{4.5F, 0}});
  expect_answer(node + "[2]{0,0}", {{2, 2}});
  expect_answer(node + "left_window_size=0 right_window_size=1", {{2, 5.5F}});
  expect_answer(node + "_ _ _ {2}", {{2, 2}});
  expect_answer(node + "_ [1,1,1,1] [1,1,1,1]{5} is_causal=1", {{3, 3}});
}

TEST(Parts, AMaskThatHidesAlsoHidesANaN) {
  const std::string node = "Attention [1,1,1,1]{1} [1,1,2,1]{0,nan} [1,1,2,1]{3,8} ";
  for (const char* mask : {"[2]{0,-1e30}", "bool[2]{1,0}"}) {
    expect_answer(node + mask + " mask_hides=1", {{3}});
    expect_answer(node + mask + " mask_hides=1 softcap=9", {{3}});  // which portable takes as parts
  }
}

TEST(Parts, TheGuardMakesZerosOfWeightsThatAreNaN) {
  const std::string node = "Attention [1,1,2,1]{nan,0} [1,1,2,1]{1,1} [1,1,2,1]{3,8} nan_guard=1";
  expect_answer(node, {{0, 5.5F}});
  expect_answer(node + " softcap=9", {{0, 5.5F}});
}

TEST(Parts, OfPackedWeightsShareTheirBytes) {
  const Graph parts = parts_of(
      "com.microsoft::MatMulNBits [3,16] uint8[1,1,8]{1,2,3,4,5,6,7,8} [1] K=16 N=1 block_size=16");
  const auto dequantize = std::ranges::find(parts.nodes, "DequantizeLinear", &Node::op);
  ASSERT_NE(dequantize, parts.nodes.end());
  const Constant& codes = *parts.value(dequantize->inputs[0]).constant;
  EXPECT_EQ(codes.dtype, DType::UInt4);
  EXPECT_EQ(codes.bytes.data(), parts.value(1).constant->bytes.data());
}

TEST(Parts, RotatePairs) {
  expect_answer("RotaryEmbedding [1,1,1,4]{1,2,3,4} [1,1,2]{0,1} [1,1,2]{1,0}", {{-3, 2, 1, 4}});
  expect_answer("RotaryEmbedding [1,1,1,4]{1,2,3,4} [1,1,2]{0,1} [1,1,2]{1,0} interleaved=1",
                {{-2, 1, 3, 4}});
}

TEST(Parts, CarryStateAlongASequence) {
  expect_answer("CausalConvWithState [1,1,2]{1,2} [1,1,2]{10,1} _ [1,1,1]{5} outputs=2",
                {{51, 12}, {2}});
  expect_answer(
      "LinearAttention [1,2,1]{1,2} [1,2,1]{1,1} [1,2,1]{4,6} _ _ [1,2,1]{0.5,0.5} "
      "q_num_heads=1 kv_num_heads=1 update_rule=delta outputs=2",
      {{2, 8}, {4}});
}

}  // namespace
}  // namespace tenon::test
