#include <set>

#include "examples.hpp"
#include "graph/literals.hpp"
#include "graph/operators.hpp"
#include "graph/ops/table.hpp"
#include "notation.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

std::string canonical_form(std::string_view text) {
  OneNode example = read_node(text);
  const Status status = normalise_and_infer(example);
  return status ? node_text(example) : status.error().message;
}

void expect_refusals(std::initializer_list<std::pair<const char*, const char*>> cases) {
  for (const auto& [node, cause] : cases) {
    EXPECT_THAT(inferred(node),
                testing::AllOf(testing::StartsWith("node \"n\" ("), HasSubstr(cause)))
        << node;
  }
}

TEST(ShapeRules, GiveWhatTheSpecificationSays) {
  for (const Example& example : operator_examples()) {
    EXPECT_EQ(inferred(example.node), example.outputs) << example.node;
  }
}

TEST(ShapeRules, EveryOperatorHasAnExample) {
  std::set<const ops::Operator*> shown;
  for (const Example& example : operator_examples()) {
    shown.insert(ops::find_operator(read_node(example.node).node));
  }
  for (const ops::Operator& op : ops::operator_table()) {
    EXPECT_TRUE(op.infer == nullptr || shown.contains(&op)) << op.domain << " " << op.name;
  }
}

TEST(ShapeRules, ShapeGivesAPerShapeConstant) {
  OneNode example = read_node("Shape [2,3,4] start=1");
  ASSERT_OK(normalise_and_infer(example));
  const Value& shape = example.graph.value(example.node.outputs[0]);
  ASSERT_NE(shape.constant, nullptr);
  EXPECT_EQ(integers_of(*shape.constant), (Shape{3, 4}));
  EXPECT_TRUE(shape.per_shape);
}

TEST(ShapeRules, AnUnknownOperatorIsLeftAsItStands) {
  OneNode example = read_node("acme::Relu [2] level=3");
  example.graph.value(example.node.outputs[0]) = {.dtype = DType::Int8, .shape = Shape{7}};
  ASSERT_OK(normalise_and_infer(example));
  EXPECT_EQ(node_text(example), "acme::Relu [2] level=3");
  EXPECT_EQ(outputs_text(example), "int8[7]");
  EXPECT_FALSE(is_foldable(example.node));
}

TEST(Traits, SayWhatMayBeFoldedMergedOrMoved) {
  for (const char* op : {"RandomNormal", "Bernoulli", "Dropout", "Loop", "Unheard"}) {
    EXPECT_FALSE(is_foldable({.op = op}) || is_deterministic({.op = op})) << op;
  }
  EXPECT_TRUE(is_deterministic({.op = "DequantizeLinear"}));
  EXPECT_FALSE(is_foldable({.op = "DequantizeLinear"}));
  EXPECT_TRUE(is_reshape({.op = "Squeeze"}) && only_moves_data({.op = "Squeeze"}));
  EXPECT_TRUE(only_moves_data({.op = "Slice"}) && !is_reshape({.op = "Slice"}));
  EXPECT_TRUE(is_elementwise({.op = "Tanh"}) && !only_moves_data({.op = "Tanh"}));
}

TEST(CanonicalForm, WhatBackendsWereNeverPromisedRunsAsParts) {
  EXPECT_THAT(canonical_form("ConvTranspose [1,1,3] [1,1,2] strides=4 auto_pad=SAME_UPPER"),
              testing::AllOf(testing::StartsWith("tenon::"), HasSubstr("pads=0,0")));
  EXPECT_THAT(canonical_form("LayerNormalization float16[2] [2]"), testing::StartsWith("tenon::"));
  EXPECT_EQ(canonical_form("Concat [0,0] [2,3] [0,3] axis=0"), "Concat [2,3] [0,3] axis=0");
}

TEST(ShapeRules, TheMaskNamesTheInputsThatDecideAShape) {
  EXPECT_EQ(shape_input_mask({.op = "Reshape"}), 0b10U);
  EXPECT_EQ(shape_input_mask({.op = "Pad"}), 0b1010U);
  EXPECT_EQ(shape_input_mask({.op = "Gather"}), 0U);
}

TEST(CanonicalForm, WindowsAreSpelledOut) {
  EXPECT_EQ(canonical_form("Conv [1,1,6,6] [1,1,3,2] strides=2,1 auto_pad=SAME_LOWER"),
            "Conv [1,1,6,6] [1,1,3,2] strides=2,1 auto_pad=NOTSET group=1 kernel_shape=3,2 "
            "dilations=1,1 pads=1,1,0,0");
  EXPECT_THAT(canonical_form("MaxPool [1,1,6] kernel_shape=2 dilations=3 auto_pad=SAME_UPPER"),
              HasSubstr("pads=1,2"));
}

TEST(CanonicalForm, ConvTransposeTurnsOutputShapeIntoPadding) {
  const std::string form =
      canonical_form("ConvTranspose [1,1,3,3] [1,1,3,3] strides=3,2 output_shape=10,6");
  EXPECT_THAT(form, HasSubstr("output_padding=1,0"));
  EXPECT_THAT(form, HasSubstr("pads=0,1,0,0"));
  EXPECT_THAT(form, testing::Not(HasSubstr("output_shape")));
}

TEST(CanonicalForm, DefaultsAreFilledInAndAxesResolved) {
  EXPECT_EQ(canonical_form("Softmax [2,3]"), "Softmax [2,3] axis=1");
  EXPECT_EQ(canonical_form("Transpose [2,3,4]"), "Transpose [2,3,4] perm=2,1,0");
  EXPECT_EQ(canonical_form("ArgMax [2] keepdims=7"),
            "ArgMax [2] axis=0 keepdims=1 select_last_index=0");
  EXPECT_EQ(canonical_form("Einsum [2,3] [3,4] equation=ij,jk"),
            "Einsum [2,3] [3,4] equation=ij,jk->ik");
  EXPECT_EQ(canonical_form("CastLike [2] int8[3]"), "Cast [2] to=3 saturate=1 round_mode=up");
  EXPECT_EQ(canonical_form("Clip [2] [] [0]"), "Clip [2] []");
  EXPECT_THAT(canonical_form("Attention [1,1,2,4] [1,1,2,4] [1,1,2,4]"), HasSubstr("scale=0.5"));
  EXPECT_THAT(canonical_form("GRU [1,1,1] [1,3,1] [1,3,1] activations=relu,TANH"),
              HasSubstr("activations=Relu,Tanh"));
}

TEST(Refusals, NameTheFaultInANodesForm) {
  expect_refusals({
      {"Add [2]", "input 1 (B) is missing"},
      {"Concat [2] _ axis=0", "input 1 (inputs) is missing"},
      {"Relu [2] [2]", "has 2 inputs; expected at most 1"},
      {"Relu [2] outputs=2", "has 2 outputs; expected at most 1"},
      {"TopK [2] {1}", "output 1 (Indices) is missing"},
      {"Concat [2]", "attribute \"axis\" is missing"},
      {"Softmax [2] axsi=0", "\"axsi\" is not supported; did you mean \"axis\"?"},
      {"Softmax [2] axis=0 axis=0", "given twice"},
      {"Softmax [2] axis=", "has no value"},
      {"Pad [2] {0,0} mode=mirror", "\"mirror\"; expected one of constant, reflect, edge, wrap"},
  });
  Node node{.op = "Softmax", .inputs = {0}, .outputs = {1}};
  node.set(float_attribute("axis", 1));
  EXPECT_THAT(failure_of(attempt([&] { normalise(node); })),
              HasSubstr("has type float; expected int"));
}

TEST(Refusals, NameAWrongType) {
  expect_refusals({
      {"Add [2] int64[2]", "input 1 (B) is int64, but input 0 (A) is float32"},
      {"Concat [2] [2] float16[2] axis=0", "input 2 (inputs) is float16"},
      {"Gather [2] [1]", "input 1 (indices) is float32; expected int32 or int64"},
      {"Sqrt int32[2]", "is int32; expected a float"},
      {"Cast [2] to=14", "element type 14, which is not supported"},
      {"Cast [2] to=4294967297", "not supported"},
      {"BitCast [2] to=7", "differ in width"},
      {"QuantizeLinear [2] [] int8[] output_dtype=2", "but the zero point is int8"},
  });
}

TEST(Refusals, NameShapesThatDisagree) {
  expect_refusals({
      {"Add [2,3] [4]", "shapes [2, 3] and [4] do not broadcast"},
      {"MatMul [2,3] [4,5]", "cannot multiply matrices of shapes [2, 3] and [4, 5]"},
      {"MatMul [] [1]", "cannot multiply"},
      {"Gemm [2,3] [3,4] [3]", "does not broadcast to [2, 4]"},
      {"Concat [2,3] [3,3] axis=1", "has shape [3, 3]; expected [2, 3]"},
      {"Reshape [2,3] {4,-1}", "cannot reshape [2, 3] to [4, -1]"},
      {"Reshape [2,3] {-1,-1}", "only one dimension may be -1"},
      {"Reshape [6] {6,0}", "no dimension to copy"},
      {"Squeeze [2] {0}", "its size is not 1"},
      {"Split [5] {6,-1} outputs=2", "do not split"},
      {"Split [5] outputs=4", "cannot split a dimension of 5 into 4 parts"},
      {"Conv [1,3,8] [4,2,3]", "does not suit weights"},
      {"Conv [1,2,2] [4,2,3]", "a window of 3 does not fit"},
      {"Conv [1,2,8] [4,2,3] kernel_shape=2", "kernel_shape is [2]"},
      {"GatherElements [2,3] int64[2,4]", "reach past data"},
      {"ScatterND [2,3] int64[4,1] [4,2]", "expected [4, 3]"},
      {"Einsum [2,3] [4] equation=ij,j", "stands for both 3 and 4"},
      {"Einsum [2] equation=i->j", "must stand in an input"},
      {"Attention [1,3,2,4] [1,2,2,4] [1,2,2,4]", "do not suit each other"},
      {"LSTM [5,2,3] [1,12,3] [1,16,4]", "expected [1, 16, 3]"},
      {"Concat [2,3] [1,2] [0,7] axis=0", "has shape [1, 2]; expected [1, 3]"},
      {"com.microsoft::MatMulNBits [32] uint8[1,1,8] [2] K=32 N=1 block_size=16",
       "expected [1, 2, 8]"},
      {"RandomNormalLike int32[2]", "cannot draw int32"},
      {"Resize [0] _ _ {3}", "is empty"},
      {"Pad [0] {1,1} mode=edge", "is empty"},
      {"ArgMax [0]", "is empty"},
  });
}

TEST(Refusals, NameValuesOutOfRange) {
  expect_refusals({
      {"Softmax []", "axis -1 is out of range for rank 0"},
      {"Transpose [2,3] perm=0,0", "stands twice"},
      {"Unsqueeze [2] {2}", "out of range"},
      {"Slice [4] {0} {4} {0} {0}", "a step is 0"},
      {"Range []{0} []{1} []{0}", "delta is 0"},
      {"Range []{0} []{nan} []{1}", "no usable length"},
      {"Conv [1,1,4] [1,1,2] strides=0", "strides is [0]"},
      {"Conv [1,1,4] [1,1,2] group=0", "\"group\" is 0"},
      {"MaxPool [1,1,4] kernel_shape=2 pads=-1,0", "pads is [-1, 0]"},
      {"TopK [3] {4} outputs=2", "K is 4"},
      {"Resize [2] _ float32{-1}", "expected a positive number"},
      {"ConstantOfShape {-1}", "a negative dimension"},
      {"Pad [2] {-3,0}", "remove more"},
  });
}

TEST(Refusals, CatchSizesThatOverflow) {
  expect_refusals({
      {"ConstantOfShape {4294967296,4294967296}", "too many elements"},
      {"Tile [4] {4611686018427387904}", "overflows"},
      {"Pad [4] {9223372036854775807,1}", "overflows"},
      {"Reshape [0] {4294967296,4294967296,-1}", "overflows"},
      {"Range {-9223372036854775808} {9223372036854775807} {1}", "too long"},
      {"ConvTranspose [1,1,9] [1,1,1] strides=2147483647 output_shape=1", "the padding is"},
      {"Resize [4] _ float32{1e30}", "too large"},
      {"DepthToSpace [1,0,1,1] blocksize=4294967296", "overflows"},
      {"Expand [1] {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}",
       "rank 33, over the limit of 32"},
  });
}

Attribute body_with(std::string name, size_t inputs, size_t outputs) {
  Graph body;
  body.add_value({});
  body.inputs.resize(inputs);
  body.outputs.resize(outputs);
  return {.name = std::move(name),
          .type = AttributeType::Graph,
          .graph = std::make_shared<const Graph>(std::move(body))};
}

std::string normalised_with(std::string_view text, const std::vector<Attribute>& bodies) {
  Node node = read_node(text).node;
  for (const Attribute& body : bodies) node.set(body);
  return failure_of(attempt([&] { normalise(node); }));
}

TEST(ControlFlow, BodiesMustSuitTheirNode) {
  const Attribute then_branch = body_with("then_branch", 1, 1);
  EXPECT_EQ(normalised_with("If bool[] [2] tenon_captured=1",
                            {then_branch, body_with("else_branch", 1, 1)}),
            "no error");
  EXPECT_THAT(normalised_with("If bool[] [2] tenon_captured=1",
                              {then_branch, body_with("else_branch", 1, 2)}),
              HasSubstr("else_branch has 2 outputs; expected 1"));
  EXPECT_EQ(normalised_with("Loop _ _ [2] outputs=2", {body_with("body", 3, 3)}), "no error");
  EXPECT_THAT(normalised_with("Loop _ _ [2]", {body_with("body", 2, 2)}),
              HasSubstr("body has 2 inputs; expected 3"));
  EXPECT_THAT(normalised_with("Loop _ _ [2] [2]", {body_with("body", 4, 2)}),
              HasSubstr("has 1 output for 2 carried values"));
  EXPECT_THAT(normalised_with("Scan [2] num_scan_inputs=2", {body_with("body", 1, 1)}),
              HasSubstr("expected 1 to 1"));
  EXPECT_THAT(
      normalised_with("Scan [2] num_scan_inputs=1 scan_input_axes=0,0", {body_with("body", 1, 1)}),
      HasSubstr("expected 1 value"));
}

}  // namespace
}  // namespace tenon::test
