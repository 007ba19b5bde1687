// Each kernel against portable, at sizes that leave partial quads, tiles and slices.
#include <cmath>

#include "harness.hpp"

namespace tenon::test {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();

TEST_F(Vulkan, ConvolutionsOfEveryForm) {
  Net net;
  const ValueId x = net.random({2, 8, 9, 11});
  net.output(net.conv(x, {36, 8, 3, 3}, {padded(1)}));
  net.output(net.conv(x, {12, 8, 1, 1}, {strided(2)}));
  net.output(net.conv(x, {8, 4, 2, 3},
                      {int_attribute("group", 2), ints_attribute("pads", {0, 2, 1, 0}),
                       ints_attribute("dilations", {2, 1}), ints_attribute("strides", {1, 2})}));
  net.output(net.conv(x, {24, 1, 3, 3}, {int_attribute("group", 8)}));
  net.output(net.conv(net.random({1, 3, 17}), {5, 3, 4}, {ints_attribute("pads", {2, 1})}));
  net.output(net.node("Conv", {x, net.random({4, 8, 3, 2})}));
  expect_same_answer(net);
}

TEST_F(Vulkan, DepthwiseConvolutions) {
  Net net;
  const ValueId x = net.random({2, 8, 9, 11});
  const Attribute each_channel = int_attribute("group", 8);
  net.output(net.node("Add", {net.conv(x, {8, 1, 3, 3}, {each_channel, padded(1)}), x}));
  net.output(net.conv(x, {8, 1, 5, 5}, {each_channel, padded(2), strided(2)}));
  net.output(net.conv(net.random({1, 5, 8, 8}), {5, 1, 2, 3},
                      {int_attribute("group", 5), ints_attribute("dilations", {3, 2})}));
  expect_same_answer(net);
}

TEST_F(Vulkan, MatrixProductsBroadcastTheirBatches) {
  Net net;
  net.output(net.node("MatMul", {net.random({2, 1, 5, 7}), net.random({3, 7, 6})}));
  net.output(net.node("MatMul", {net.random({3, 23, 36}), net.weights({36, 68})}));
  net.output(net.node("MatMul", {net.random({7}), net.random({2, 7, 3})}));
  net.output(net.node("MatMul", {net.random({2, 3, 7}), net.random({7})}));
  net.output(net.node("Gemm", {net.random({7, 5}), net.random({6, 7}), net.random({5, 1})},
                      {int_attribute("transA", 1), int_attribute("transB", 1),
                       float_attribute("alpha", 0.5), float_attribute("beta", -2)}));
  expect_same_answer(net);
}

TEST_F(Vulkan, BiasResidualAndActivationAreOneLaunch) {
  Net net;
  const ValueId x = net.random({2, 5, 8});
  net.output(net.node("Gelu", {net.node("Add", {x, net.linear(x, 8, 8)})}));
  expect_same_answer(net);
  EXPECT_EQ(stand_in().dispatches, 1);
}

TEST_F(Vulkan, SumsThatCannotBeFusedStillFollowAProduct) {
  Net net;
  const ValueId x = net.random({5, 8});
  const ValueId widened = net.node("Add", {net.linear(x, 8, 8), net.random({3, 1, 8})});
  net.output(net.node("Relu", {widened}));
  net.output(net.node("Add", {net.linear(x, 8, 8), net.random({5, 1})}));
  net.output(net.node("Clip", {net.linear(x, 8, 8), net.random({})}));
  const ValueId product = net.node("MatMul", {x, net.weights({8, 8})});
  net.output(net.node("Add", {product, product}));
  expect_same_answer(net);
}

TEST_F(Vulkan, PoolsCountPaddingAsOnnxDoes) {
  Net net;
  const ValueId x = net.random({2, 4, 8, 9});
  const Attribute window = ints_attribute("kernel_shape", {3, 3});
  const Attribute ceil = int_attribute("ceil_mode", 1);
  net.output(net.node("MaxPool", {x}, {window, ints_attribute("dilations", {2, 1}), padded(1)}));
  net.output(net.node("AveragePool", {x}, {window, padded(1), strided(2), ceil}));
  net.output(
      net.node("AveragePool", {x},
               {window, padded(1), strided(2), ceil, int_attribute("count_include_pad", 1)}));
  net.output(net.node("MaxPool", {net.random({1, 3, 9})}, {ints_attribute("kernel_shape", {2})}));
  expect_same_answer(net);
}

TEST_F(Vulkan, ArithmeticBroadcastsOverEightAxes) {
  Net net;
  const ValueId x = net.random({2, 1, 2, 1, 2, 1, 2, 3});
  const ValueId y = net.random({2, 1, 2, 1, 2, 1, 3});
  net.output(net.node("Sub", {x, y}));
  net.output(net.node("Max", {net.random({4, 1}), net.random({8}), net.scalar(0.25)}));
  net.output(net.node("Mul", {net.random({}), net.random({})}));
  const uint8_t condition[] = {1, 0, 1};
  const ValueId picks = net.given(Tensor::copy(DType::Bool, {3}, condition, 3).get());
  net.output(net.node("Where", {picks, x, net.scalar(-1)}));
  expect_same_answer(net);
}

TEST_F(Vulkan, NansAndInfinitiesStayInTheirPlaces) {
  Net net;
  const std::vector<float> edges = {NAN, kInf, -kInf, 0, -2, 3, 0.5, -1, 1, 1e-3, -20, 20};
  const ValueId x = net.given(Tensor::copy({12}, edges).get());
  for (const char* op : {"Relu", "LeakyRelu", "Elu", "Sigmoid", "HardSigmoid", "Tanh", "Softplus",
                         "Erf", "Exp", "Log", "Sqrt", "Reciprocal", "Floor", "Swish"}) {
    net.output(net.node(op, {x}));
  }
  const ValueId exponents = net.constant<float>({6, 1}, {0, 1, 2, 3, -1, 0.5});
  net.output(net.node("Pow", {x, exponents}));
  net.output(net.node("Min", {x, exponents}));
  for (const ValueId bound : {net.constant<float>({}, {0}), net.random({})}) {
    net.output(net.node("Clip", {x, bound}));
    net.output(net.node("Clip", {x, kNone, bound}));
  }
  expect_same_answer(net);
}

Net row_operators() {
  Net net;
  const ValueId x = net.random({3, 70, 5});
  const ValueId wide = net.random({3, 4100});
  net.output(net.node("Softmax", {x}, {int_attribute("axis", 1)}));
  net.output(net.node("LogSoftmax", {wide}));
  net.output(net.node("LayerNormalization", {x, net.weights({70, 5}), net.weights({5})},
                      {int_attribute("axis", 1)}));
  net.output(net.node("RMSNormalization", {wide, net.weights({4100})}));
  net.output(net.node("ReduceMean", {x, net.ints({0, -1})}));
  net.output(net.node("ReduceMax", {x, net.ints({1})}, {int_attribute("keepdims", 0)}));
  net.output(net.node("ReduceL2", {wide}));
  return net;
}

TEST_F(Vulkan, RowsAreReducedAndNormalised) { expect_same_answer(row_operators()); }

TEST_F(Vulkan, RowsAreReducedAndNormalisedByTeamsOnAGpu) {
  stand_in().looks_discrete = true;
  expect_same_answer(row_operators());
}

TEST_F(Vulkan, AttentionWithSharedHeadsAndMasks) {
  Net net;
  const ValueId q = net.random({2, 4, 3, 8});
  const ValueId k = net.random({2, 2, 5, 8});
  const ValueId v = net.random({2, 2, 5, 6});
  const uint8_t allowed[] = {1, 1, 0, 1, 0, /* a row with no key: */ 0, 0, 0, 0, 0, 0, 1, 1, 1, 1};
  const ValueId mask = net.given(Tensor::copy(DType::Bool, {3, 5}, allowed, 15).get());
  net.output(net.node("Attention", {q, k, v, mask}));
  net.output(net.node("Attention", {q, k, v, net.random({4, 3, 5})},
                      {int_attribute("is_causal", 1), float_attribute("scale", 0.7)}));
  const ValueId spoilt = net.node("Add", {q, net.constant<float>({3, 1}, {0, NAN, kInf})});
  net.output(net.node("Attention", {spoilt, k, v}, {int_attribute("nan_guard", 1)}));
  expect_same_answer(net);
}

TEST_F(Vulkan, AttentionOverSeveralBlocksOfKeysOnAGpu) {
  stand_in().looks_discrete = stand_in().least_limits = true;
  Net net;
  const ValueId k = net.random({1, 2, 150, 10});
  net.output(net.node("Attention", {net.random({1, 2, 150, 10}), k, net.random({1, 2, 150, 70})},
                      {int_attribute("is_causal", 1)}));
  expect_same_answer(net);
}

TEST_F(Vulkan, IntegersOf64BitsAreExact) {
  constexpr int64_t kLarge = (int64_t{1} << 53) + 1;
  Net net;
  const ValueId x = net.given<int64_t>({5}, {kLarge, -kLarge, 7, -7, 0xffffffff});
  const ValueId y = net.given<int64_t>({5}, {3, kLarge - 2, -2, 2, 1});
  for (const char* op : {"Add", "Mul", "Div", "Mod", "Greater"}) net.output(net.node(op, {x, y}));
  net.output(net.cast(x, DType::Int8));
  expect_same_answer(net);
}

TEST_F(Vulkan, AnIndexOutOfRangeFailsOnlyItsOwnRun) {
  Net net;
  net.output(
      net.node("Gather", {net.weights({5, 8}), net.given<int64_t>({2}, {4, -5})}, {}, "words"));
  const Module module = load(net).get();
  for (const int64_t index : {int64_t{5}, int64_t{-6}, int64_t{1} << 32}) {
    const std::vector<Tensor> bad = {Tensor::copy<int64_t>({2}, {0, index}).get()};
    EXPECT_THAT(failure_of(module.run(bad)),
                HasSubstr("Gather words: index " + std::to_string(index) +
                          " is out of range for an axis of size 5"));
  }
  EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
}

TEST_F(Vulkan, MovementBetweenLayouts) {
  Net net;
  const ValueId image = net.conv(net.random({2, 4, 5, 6}), {8, 4, 1, 1});
  const ValueId backwards = net.node("Slice", {image, net.ints({-1, 1}), net.ints({-100, 7}),
                                               net.ints({3, 1}), net.ints({-2, 1})});
  net.output(net.node("Reshape", {backwards, net.ints({4, -1})}));
  const std::vector<ValueId> halves =
      net.node_with_outputs(2, "Split", {image, net.ints({3, 5})}, {int_attribute("axis", 1)});
  net.output(net.node("Concat", {halves[1], net.random({2, 1, 5, 6}), halves[0]},
                      {int_attribute("axis", 1)}));
  net.output(
      net.node("Gather", {image, net.constant<int64_t>({}, {-2})}, {int_attribute("axis", 2)}));
  net.output(net.node("Pad", {image, net.ints({0, 0, 1, 2, 0, 0, 3, 0}), net.scalar(7)}));
  net.output(net.node("Expand", {halves[0], net.ints({2, 1, 1, 1, 1})}));
  expect_same_answer(net);
}

TEST_F(Vulkan, AnEmptySliceStaysInItsRegion) {
  Net net;
  const ValueId x = net.node("Neg", {net.random({3, 8})});
  const ValueId rest = net.node("Slice", {x, net.ints({8}), net.ints({99}), net.ints({1})});
  net.output(net.node("Concat", {x, rest, x}, {on_axis(1)})).output(rest);
  expect_same_answer(net);
}

TEST_F(Vulkan, TransposesAndReshapesCostNoLaunch) {
  Net net;
  const ValueId heads = net.node("Reshape", {net.random({6, 8}), net.ints({6, 2, 4})});
  const ValueId a = net.node("Transpose", {heads}, {ints_attribute("perm", {1, 0, 2})});
  const ValueId b = net.node("Transpose", {heads}, {ints_attribute("perm", {1, 2, 0})});
  net.output(net.node("MatMul", {a, b}));
  expect_same_answer(net);
  EXPECT_EQ(stand_in().dispatches, 1);
}

TEST_F(Vulkan, ProductsOfEverySizeOnAGpu) {
  stand_in().looks_discrete = true;
  Net net;
  // A batch large enough to fill the device makes the tile that fits the matrix the cheapest.
  const std::pair<int64_t, int64_t> sizes[] = {{127, 124}, {127, 60}, {63, 124}, {63, 60},
                                               {127, 12},  {31, 28},  {15, 28},  {3, 60}};
  for (const auto& [rows, columns] : sizes) {
    net.output(net.node("MatMul", {net.random({48, rows, 36}), net.random({48, 36, columns})}));
  }
  expect_same_answer(net);
  EXPECT_GE(stand_in().pipelines, 7);
}

TEST_F(Vulkan, Float16IsRoundedOnlyByACastAndAtTheBorder) {
  Net net;
  const ValueId x = net.cast(net.given<float>({4}, {1 + 0x1p-12, 3, 300, -6e4}), DType::Float16);
  const ValueId square = net.node("Mul", {x, x});
  net.output(net.cast(net.node("Div", {square, x}), DType::Float32));
  EXPECT_THAT(elements_of(run(net).get()[0]), ::testing::ElementsAre(1, 3, 300, -6e4));
}

TEST_F(Vulkan, HalfPrecisionKeepsFiniteValuesFinite) {
  set("precision=fp16");
  Net net;
  const std::vector<float> values = {1, -3e38, 65504, 1 + 0x1p-11, 1 + 0x3p-11, 0x3p-25, kInf, 3e4};
  const ValueId x = net.given(Tensor::copy({8}, values).get());
  // The region's own inputs and outputs stay float32.
  net.output(net.node("Abs", {net.node("Neg", {x})}));
  net.output(net.node("Neg", {net.node("Add", {x, x})}));
  const Result<std::vector<Tensor>> outputs = run(net);
  ASSERT_OK(outputs);
  EXPECT_THAT(elements_of(outputs.get()[0]),
              ::testing::ElementsAre(1, 65504, 65504, 1, 1 + 0x1p-9, 0x1p-23, kInf, 3e4));
  EXPECT_EQ(elements_of(outputs.get()[1])[2], -65504);
}

TEST_F(Vulkan, DeclinesWhatItHasNoKernelFor) {
  Net volume;
  volume.output(volume.conv(volume.random({1, 2, 3, 3, 3}), {2, 2, 1, 1, 1}));
  EXPECT_THAT(failure_of(run(volume)), HasSubstr("more than two spatial axes"));
  Net empty;
  empty.output(empty.node("Relu", {empty.random({0, 3})}));
  EXPECT_THAT(failure_of(run(empty)), HasSubstr("a tensor is empty"));
}

}  // namespace
}  // namespace tenon::test
