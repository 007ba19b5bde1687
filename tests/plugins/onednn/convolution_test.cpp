#include <cmath>
#include <random>

#include "harness.hpp"

namespace tenon::test {
namespace {

Network residual_block(const Shape& shape) {
  Network net;
  const Shape filter = {shape[1], shape[1], 3, 3};
  const ValueId x = net.random(shape);
  const ValueId inner = net.node("Relu", {net.conv(x, filter, 1, 1)});
  net.output(net.node("Relu", {net.node("Add", {net.conv(inner, filter, 1, 1), x})}));
  return net;
}

TEST(Convolution, BiasResidualAndActivationAreFusedWithNoLayoutChangeInside) {
  const Outcome outcome = checked(residual_block({1, 32, 18, 21}));
  EXPECT_THAT(outcome.steps, ElementsAre("winograd_4x4", "winograd_4x4"));
  EXPECT_EQ(outcome.copies, 2) << "one into the region, and one out";
}

TEST(Convolution, WinogradTakesSmallImagesInSmallTilesAndLargeBatchesInBlocks) {
  EXPECT_THAT(checked(residual_block({1, 48, 9, 10})).steps,
              ElementsAre("winograd_2x2", "winograd_2x2"));
  EXPECT_THAT(checked(residual_block({3, 16, 30, 27})).steps,
              ElementsAre("winograd_4x4", "winograd_4x4"));
}

TEST(Convolution, WinogradTakesAnyPaddingAndActivation) {
  for (const Ints& pads : {Ints{0, 0, 0, 0}, Ints{2, 0, 1, 2}}) {
    Network net;
    const ValueId y = net.node("Conv", {net.random({1, 16, 21, 22}), net.weights({48, 16, 3, 3})},
                               {ints("pads", pads)});
    net.output(net.node("HardSwish", {y}));
    EXPECT_THAT(checked(net).steps, ElementsAre("winograd_4x4"));
  }
}

TEST(Convolution, AFewFeaturesTakeTheirTapsSideBySide) {
  Network net;
  const ValueId image = net.random({2, 17, 21, 30});
  const ValueId rgb = net.node("Conv", {image, net.weights({2, 17, 3, 10}), net.weights({2})},
                               {ints("pads", {1, 7, 0, 3}), ints("strides", {2, 1})});
  net.output(net.node("Tanh", {net.node("Add", {net.random({2, 2, 10, 31}), rgb})}));
  net.output(net.node("Conv", {net.random({1, 32, 2500}), net.weights({1, 32, 7})},
                      {ints("pads", {9, 9}), ints("dilations", {3})}));
  EXPECT_THAT(checked(net).steps, Contains("tap_sums").Times(2));
}

TEST(Convolution, WinogradTakesChannelsThatFillNoWholeVector) {
  for (const Shape& shape : {Shape{1, 21, 18, 21}, Shape{2, 37, 33, 30}}) {
    EXPECT_THAT(checked(residual_block(shape)).steps, ElementsAre("winograd_4x4", "winograd_4x4"));
  }
}

TEST(Convolution, SubnormalWeightsAreDroppedOnlyBesideOrdinaryOnes) {
  const auto second_feature = [](float first_weight, int64_t side) {
    std::vector<float> weights(2 * side * side, 1e-40F);
    weights[0] = first_weight;
    Network net;
    Tensor x = Tensor::allocate(DType::Float32, {1, 1, side, side}).get();
    std::fill_n(static_cast<float*>(x.data()), x.size(), 1e30F);
    net.output(net.node("Conv", {net.given(x), net.constant({2, 1, side, side}, weights)}));
    const Tensor y = run_on(host_with("onednn"), net).outputs[0];
    return static_cast<const float*>(y.data())[1] / static_cast<float>(side * side);
  };
  for (const int64_t side : {1, 5}) {
    EXPECT_EQ(second_feature(1, side), 0);
    EXPECT_NEAR(second_feature(1e-40F, side), 1e-10F, 1e-14F);
  }
}

TEST(Convolution, WeightsAndBiasesMayBeComputed) {
  for (const int64_t groups : {1, 2, 10}) {
    Network net;
    const ValueId x = net.conv(net.random({2, 3, 9, 7}), {10, 3, 1, 1});
    const std::vector<Attribute> attributes = {integer("group", groups),
                                               ints("pads", {1, 0, 2, 1})};
    const ValueId filters = net.node("Transpose", {net.random({2, 3, 10 / groups, 70})});
    net.output(net.node("Conv", {x, filters, net.random({70})}, attributes));
    net.output(
        net.node("Conv", {x, net.weights({10, 10 / groups, 3, 3}), net.random({10})}, attributes));
    checked(net);
  }
}

TEST(Convolution, TapsFarInThePaddingAddNothing) {
  for (const int64_t dilation : {5, 30}) {
    Network net;
    net.output(net.conv(net.random({2, 131, 11, 13}), {37, 131, 3, 3}, 1, dilation, 1, dilation));
    checked(net);
  }
}

TEST(Convolution, WideDepthwiseWindowsMatchPortable) {
  for (const int64_t side : {5, 7}) {
    Network net;
    net.output(net.conv(net.random({1, 37, 12, 17}), {37, 1, side, side}, 1, side / 2, 37));
    checked(net);
  }
}

TEST(Convolution, ATransposedLayerOfFewFeaturesMatchesPortable) {
  for (const int64_t features : {1, 3}) {
    Network net;
    const ValueId y = net.node(
        "ConvTranspose",
        {net.random({2, 11, 9, 13}), net.weights({11, features, 2, 3}), net.weights({features})},
        {ints("strides", {2, 3})});
    net.output(net.node("Sigmoid", {y}));
    checked(net);
  }
}

TEST(Convolution, NanAndInfinityReachOnlyTheirOwnPixels) {
  const auto poisoned = [](const Shape& filter, int64_t stride, int64_t groups) {
    Tensor image = random_tensor({1, 16, 20, 20});
    image.elements<float>()[47] = NAN;
    image.elements<float>()[(3 * 400) + 251] = INFINITY;
    Network net;
    net.output(net.node("Relu", {net.conv(net.given(image), filter, stride, 1, groups)}));
    return net;
  };
  EXPECT_THAT(checked(poisoned({16, 16, 3, 3}, 1, 1)).steps, ElementsAre("winograd_4x4"));
  checked(poisoned({16, 16, 3, 3}, 2, 1));
  checked(poisoned({16, 1, 3, 3}, 1, 16));
  EXPECT_THAT(checked(poisoned({16, 8, 3, 3}, 1, 2)).steps, ElementsAre("convolution"));
}

TEST(Convolution, DepthwiseLayersFuseWithTheirNeighbours) {
  for (const int64_t stride : {1, 2}) {
    Network net;
    const ValueId x = net.random({1, 24, 57, 30});
    const ValueId low = net.constant<float>({}, {0});
    const ValueId high = net.constant<float>({}, {6});
    ValueId y = net.node("Clip", {net.conv(x, {72, 24, 1, 1}), low, high});
    y = net.node("Clip", {net.conv(y, {72, 1, 3, 3}, stride, 1, 72), low, high});
    y = net.conv(y, {24, 72, 1, 1});
    net.output(stride == 1 ? net.node("Add", {x, y}) : y);
    EXPECT_THAT(checked(net).steps, ElementsAre("separable"));
  }
}

TEST(Convolution, AnExpansionOfAnyWidthFeedsItsDepthwiseLayer) {
  for (const Shape& shape : {Shape{1, 9, 7, 7}, Shape{2, 9, 33, 29}}) {
    Network net;
    const ValueId x = net.random(shape);
    for (const int64_t channels : {40, 80, 150, 200}) {
      const ValueId wide = net.node("Relu", {net.conv(x, {channels, 9, 1, 1})});
      net.output(net.conv(wide, {channels, 1, 5, 5}, channels % 80 == 0 ? 1 : 2, 2, channels));
    }
    EXPECT_THAT(checked(net).steps, Contains("separable").Times(4));
  }
}

TEST(Convolution, StridedAndDilatedLayersAreProductsOfPatches) {
  Network net;
  const ValueId x = net.random({1, 32, 25, 27});
  net.output(net.conv(x, {20, 32, 3, 3}, 2, 1)).output(net.conv(x, {20, 32, 3, 3}, 1, 6, 1, 6));
  EXPECT_EQ(checked(net).steps, Steps(2, "convolution"));
}

TEST(Convolution, SpelledOutSwishIsFused) {
  Network net;
  const ValueId y = net.conv(net.random({2, 5, 6, 6}), {20, 5, 1, 1});
  net.output(net.node("Mul", {y, net.node("Sigmoid", {y})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("product"));
}

TEST(Convolution, AValueThatLeavesTheRegionIsNotFusedAway) {
  Network net;
  const ValueId wide = net.conv(net.random({1, 8, 9, 9}), {20, 8, 1, 1});
  const ValueId filtered = net.conv(wide, {20, 1, 3, 3}, 1, 1, 20);
  net.output(wide).output(filtered).output(net.node("Relu", {filtered}));
  EXPECT_THAT(checked(net).steps, ElementsAre("product", "depthwise", "activation"));
}

TEST(Convolution, GroupedVolumetricAndTransposedLayersAreProductsToo) {
  Network net;
  const ValueId x = net.random({2, 16, 9, 8});
  net.output(net.node("Gelu", {net.node("Add", {net.conv(x, {16, 8, 3, 3}, 1, 1, 2), x})}));
  net.output(net.conv(net.random({1, 3, 5, 6, 7}), {4, 3, 3, 2, 3}, 2, 1));
  net.output(net.node("ConvTranspose", {x, net.weights({16, 3, 3, 3}), net.weights({6})},
                      {ints("strides", {2, 2}), ints("pads", {1, 1, 1, 1}),
                       ints("output_padding", {1, 0}), integer("group", 2)}));
  EXPECT_EQ(checked(net).steps, Steps(2 + 4, "convolution")) << "one for each of four positions";
}

TEST(Convolution, AnyGroupsAndWindowMatchPortableBothWays) {
  std::mt19937 random(5);
  const auto pick = [&](const Ints& choices) { return choices[random() % choices.size()]; };
  for (int trial = 0; trial < 45; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t axes = 1 + (trial % 3);
    const int64_t groups = pick({1, 2, 5, 9});
    const int64_t channels = pick({1, 2, 4, 7, 18});
    const int64_t features = pick({1, 2, 4, 8, 19});
    Shape shape = {pick({1, 2}), groups * channels};
    Shape filter = {groups * features, channels};
    Ints strides;
    Ints dilations;
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      shape.push_back(axes == 1 ? 61 : pick({5, 6}));
      filter.push_back(pick({1, 2, 3}));
      strides.push_back(pick({1, 2, axes == 3 ? 1 : 4}));
      dilations.push_back(pick({1, 1, 2}));
      pads[axis] = pick({0, 1, 2});
      pads[axes + axis] = pick({0, 1, 2});
    }
    const std::vector<Attribute> how = {ints("strides", strides), ints("dilations", dilations),
                                        ints("pads", pads), integer("group", groups)};
    Network net;
    const ValueId x = net.random(shape);
    const ValueId bias = net.weights({groups * features});
    net.output(net.node("Relu", {net.node("Conv", {x, net.weights(filter), bias}, how)}));
    filter[0] = groups * channels;
    filter[1] = features;
    net.output(net.node("Tanh", {net.node("ConvTranspose", {x, net.weights(filter), bias}, how)}));
    checked(net);
  }
}

TEST(Convolution, PoolsKeepTheChannelsLast) {
  Network net;
  const ValueId x = net.random({2, 19, 10, 13});
  const std::vector<Attribute> window = {ints("kernel_shape", {3, 3}), ints("strides", {2, 2}),
                                         ints("pads", {1, 0, 1, 1})};
  const auto with = [&](const char* flag) {
    std::vector<Attribute> all = window;
    all.push_back(integer(flag, 1));
    return all;
  };
  net.output(net.node("MaxPool", {x}, with("ceil_mode")));
  net.output(net.node("MaxPool", {x}, {ints("kernel_shape", {2, 3}), ints("dilations", {2, 2})}));
  net.output(net.node("AveragePool", {x}, with("ceil_mode")));
  net.output(net.node("AveragePool", {x}, with("count_include_pad")));
  net.output(net.node("LRN", {x}, {integer("size", 5), real("alpha", 0.5F)}));
  const Outcome outcome = checked(net);
  EXPECT_THAT(outcome.steps,
              ElementsAre("max_pool", "max_pool", "average_pool", "average_pool", "dnnl_lrn"));
}

TEST(Convolution, APoolOfOneTapIgnoresItsDilation) {
  Network net;
  net.output(net.node("AveragePool", {net.random({1, 4, 1, 9})},
                      {ints("kernel_shape", {1, 3}), ints("dilations", {3, 1})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("average_pool"));
}

TEST(Convolution, RandomChainsOfLayersMatchPortable) {
  std::mt19937 random(7);
  const auto pick = [&](const Ints& choices) { return choices[random() % choices.size()]; };
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    Network net;
    int64_t channels = pick({1, 3, 8, 16, 21, 32});
    Shape shape = {pick({1, 1, 2, 3}), channels, pick({1, 2, 7, 14, 29})};
    if (trial % 5 != 0) shape.push_back(pick({1, 3, 7, 16, 27}));
    ValueId x = net.random(shape);
    for (int layer = 0; layer < 3; ++layer) {
      const int64_t kind = pick({0, 1, 2});
      const bool depthwise = kind == 1;
      const int64_t side = kind == 0 ? 1 : pick({1, 3, 3, 5});
      const int64_t dilation = pick({1, 1, 1, 2});
      const int64_t features = depthwise ? channels : pick({2, 8, 16, 24, 37});
      Shape filter(shape.size(), side);
      filter[0] = features;
      filter[1] = depthwise ? 1 : channels;
      x = net.conv(x, filter, kind == 0 ? 1 : pick({1, 1, 2, 3}), side / 2 * dilation,
                   depthwise ? channels : 1, dilation);
      if (pick({0, 1}) == 1) x = net.node(pick({0, 1}) == 1 ? "Relu" : "LeakyRelu", {x});
      channels = features;
    }
    net.output(x);
    checked(net);
  }
}

}  // namespace
}  // namespace tenon::test
