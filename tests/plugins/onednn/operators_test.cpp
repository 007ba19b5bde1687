#include <cmath>
#include <random>

#include "harness.hpp"

namespace tenon::test {
namespace {

/// Random, with NaN, both infinities, zeros and ties among the first elements.
Tensor awkward_tensor(const Shape& shape, unsigned seed = 1) {
  Tensor values = random_tensor(shape, seed);
  const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 0.5F, 0.5F, -1, 1.5F, 2.5F};
  for (size_t i = 0; i < std::size(specials); ++i) {
    values.elements<float>()[((i * 3) + seed) % values.size()] = specials[i];
  }
  return values;
}

TEST(Functions, EachMatchesPortableAtEveryScale) {
  for (const float scale : {1e-6F, 0.3F, 5.0F, 100.0F, 7000.0F, 1e30F}) {
    SCOPED_TRACE(scale);
    Tensor values = awkward_tensor({203});
    for (float& value : values.elements<float>()) value *= scale;
    Network net;
    const ValueId x = net.given(values);
    for (const char* op : {"Abs", "Ceil", "Celu", "Cos", "Elu", "Erf", "Exp", "Floor", "Log",
                           "Mish", "Neg", "Reciprocal", "Round", "Selu", "Sign", "Sin", "Softplus",
                           "Softsign", "ThresholdedRelu"}) {
      net.output(net.node(op, {x}));
    }
    checked(net);
  }
}

TEST(Functions, BinaryOnesKeepNanAndBroadcast) {
  for (const Shape& other : {Shape{3, 5, 19}, Shape{5, 1}, Shape{19}}) {
    Network net;
    const ValueId x = net.given(awkward_tensor({3, 5, 19}));
    const ValueId y = net.given(awkward_tensor(other, 2));
    for (const char* op : {"Pow", "PRelu", "Max", "Min", "Equal", "Less", "LessOrEqual", "Greater",
                           "GreaterOrEqual"}) {
      net.output(net.node(op, {x, y}));
    }
    for (const char* op : {"Sum", "Mean", "Max"}) net.output(net.node(op, {y, x, x, y, x, y, x}));
    for (const float exponent : {2.0F, 3.0F, 0.5F, -1.0F, 1.7F}) {
      net.output(net.node("Pow", {x, net.constant<float>({}, {exponent})}));
    }
    net.output(net.node("Where", {net.node("Less", {y, x}), net.node("Neg", {x}), y}));
    net.output(net.node("Where", {net.node("Less", {x, y}), y, net.node("Abs", {x})}));
    checked(net);
  }
}

TEST(Functions, AChainIsOneStep) {
  Network net;
  const ValueId x = net.random({2, 7, 301});
  const ValueId wave = net.node("Sin", {net.node("Mul", {net.weights({7, 1}), x})});
  const ValueId share =
      net.node("Div", {net.weights({7, 1}), net.node("Exp", {net.node("Mul", {wave, wave})})});
  net.output(net.node("Sub", {x, share}));
  EXPECT_THAT(checked(net).steps, ElementsAre("arithmetic"));
}

TEST(Reductions, EachMatchesPortableAlongAnyAxes) {
  for (const Ints& axes : {Ints{-1}, Ints{1}, Ints{0, 2}, Ints{0, 1, 2}}) {
    for (const Tensor& values : {random_tensor({3, 5, 37}), awkward_tensor({3, 5, 37})}) {
      Network net;
      const ValueId x = net.given(values);
      for (const char* op : {"ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"}) {
        net.output(net.node(op, {x, net.list(axes)}));
      }
      net.output(net.node("GlobalMaxPool", {x}));
      net.output(net.node("LogSoftmax", {x}, {integer("axis", axes[0])}));
      checked(net);
    }
  }
}

TEST(Norms, EachMatchesPortable) {
  Network net;
  const ValueId x = net.conv(net.random({2, 3, 5, 7}), {6, 3, 1, 1});
  const auto list = [&] { return net.weights({6}); };
  const ValueId variance = net.constant<float>({6}, {1, 2, 3, 0.5F, 0.1F, 9});
  net.output(net.node("BatchNormalization", {x, list(), list(), list(), variance}));
  net.output(net.node("InstanceNormalization", {x, list(), list()}));
  net.output(net.node("GroupNormalization", {x, list(), list()}, {integer("num_groups", 2)}));
  net.output(net.node("RMSNormalization", {x, net.weights({7})}));
  net.output(net.node("LayerNormalization", {x, net.weights({5, 1}), net.weights({7})},
                      {integer("axis", 2)}));
  checked(net);
}

TEST(Norms, GroupsAreMeasuredWhereAConvolutionLeftThem) {
  for (const Shape& shape : {Shape{2, 3, 19, 23}, Shape{1, 3, 301}, Shape{3, 3, 2, 3, 2}}) {
    Network net;
    Shape filter(shape.size(), 1);
    filter[0] = 78;
    filter[1] = 3;
    // Far from zero, where a sum of squares would lose the variance.
    const ValueId x =
        net.node("Add", {net.conv(net.random(shape), filter), net.constant<float>({}, {50})});
    const auto norm = [&](const char* op, ValueId input, int64_t count, int64_t groups = 0) {
      std::vector<Attribute> attributes;
      if (groups > 0) attributes.push_back(integer("num_groups", groups));
      return net.node(op, {input, net.weights({count}), net.weights({count})}, attributes);
    };
    net.output(net.node("Relu", {norm("InstanceNormalization", x, 78)}));
    net.output(norm("GroupNormalization", x, 78, 6));
    const ValueId grouped = net.node("Reshape", {x, net.constant<int64_t>({3}, {0, 3, -1})});
    net.output(
        net.node("Reshape", {norm("InstanceNormalization", grouped, 3), net.node("Shape", {x})}));
    EXPECT_THAT(checked(net).steps, Contains("group_moments").Times(3));
  }
}

TEST(Pools, AnyWindowMatchesPortable) {
  std::mt19937 random(3);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t axes = 1 + (trial % 3);
    Shape shape = {1 + below(2), 1 + below(20)};
    Ints kernel;
    Ints strides;
    Ints dilations;
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      shape.push_back(5 + below(5));
      kernel.push_back(1 + below(3));
      strides.push_back(1 + below(3));
      dilations.push_back(1 + below(2));
      pads[axis] = below(kernel.back());
      pads[axes + axis] = below(kernel.back());
    }
    std::vector<Attribute> window = {ints("kernel_shape", kernel), ints("strides", strides),
                                     ints("dilations", dilations), ints("pads", pads),
                                     integer("ceil_mode", below(2))};
    Network net;
    const ValueId x = net.given(awkward_tensor(shape));
    net.output(net.node("MaxPool", {x}, window));
    window.push_back(integer("count_include_pad", below(2)));
    net.output(net.node("AveragePool", {x}, window));
    checked(net);
  }
}

TEST(Resampling, ResizeMatchesPortableAndKeepsTheChannelsLast) {
  for (const char* transform : {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel",
                                "half_pixel_symmetric"}) {
    SCOPED_TRACE(transform);
    Network net;
    const ValueId x = net.conv(net.random({1, 3, 14, 5}), {19, 3, 1, 1});
    const auto add = [&](const char* mode, const char* rounding) {
      const std::vector<Attribute> how = {text("mode", mode), text("nearest_mode", rounding),
                                          text("coordinate_transformation_mode", transform)};
      net.output(net.node("Resize", {x, kNone, kNone, net.list({1, 19, 19, 1})}, how));
      net.output(net.node("Resize", {x, kNone, net.constant<float>({4}, {1, 1, 2, 3})}, how));
    };
    add("linear", "floor");
    for (const char* rounding : {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}) {
      add("nearest", rounding);
    }
    EXPECT_LE(checked(net).copies, 11U) << "one into the region, and one for each output";
  }
}

TEST(Resampling, PadTileGatherAndBackwardSlicesMatchPortable) {
  Network net;
  const ValueId x = net.node("Transpose", {net.random({5, 3, 7})}, {ints("perm", {1, 2, 0})});
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    net.output(net.node("Pad", {x, net.list({0, 2, -1, 1, -3, 3}), net.constant<float>({}, {4})},
                        {text("mode", mode)}));
  }
  net.output(net.node("Tile", {x, net.list({2, 1, 3})}));
  net.output(
      net.node("Slice", {x, net.list({-1}), net.list({-99}), net.list({1}), net.list({-2})}));
  const ValueId picks = net.given(Tensor::copy<int32_t>({2, 2}, {2, -1, 0, 2}).get());
  for (const int64_t axis : {0, 1, 2})
    net.output(net.node("Gather", {x, picks}, {integer("axis", axis)}));
  checked(net);
}

TEST(Resampling, AnIndexOutOfRangeIsAnError) {
  Network net;
  net.output(net.node("Gather",
                      {net.weights({4, 3}), net.given(Tensor::copy<int64_t>({2}, {1, 4}).get())}));
  const Module module = Module::load(host_with("onednn"), net.program()).get();
  EXPECT_THAT(failure_of(module.run(net.inputs)),
              HasSubstr("index 4 is out of range for an axis of size 4"));
}

TEST(Recurrent, ThreadsShareTheStepsOfOneWideSequence) {
  for (const int64_t gates : {3, 4}) {
    Network net;
    const int64_t size = 227;
    net.output(net.node(gates == 3 ? "GRU" : "LSTM",
                        {net.random({5, 1, 7}), net.weights({1, gates * size, 7}),
                         net.weights({1, gates * size, size})},
                        {integer("hidden_size", size)}));
    checked(net);
  }
}

TEST(Recurrent, LstmAndGruMatchPortableInEveryForm) {
  for (int form = 0; form < 18; ++form) {
    SCOPED_TRACE(form);
    const bool lstm = form % 3 == 0;
    const char* direction = std::array{"forward", "reverse", "bidirectional"}[form / 3 % 3];
    const int64_t directions = form / 3 % 3 == 2 ? 2 : 1;
    const bool full = form >= 9;
    const int64_t size = full ? 37 : 5;
    const int64_t width = (lstm ? 4 : 3) * size;
    Network net;
    std::vector<ValueId> inputs = {net.random({5, 5, 11}), net.weights({directions, width, 11}),
                                   net.weights({directions, width, size})};
    if (full) {
      inputs.push_back(net.weights({directions, 2 * width}));
      inputs.push_back(net.given(Tensor::copy<int32_t>({5}, {5, 0, 2, 5, 1}).get()));
      inputs.push_back(net.random({5, directions, size}));
      if (lstm) inputs.push_back(net.random({5, directions, size}));
    }
    std::vector<Attribute> how = {text("direction", direction), integer("hidden_size", size),
                                  integer("layout", full ? 1 : 0)};
    if (!lstm) how.push_back(integer("linear_before_reset", form % 3 - 1));
    for (const ValueId y :
         net.node_with_outputs(lstm ? 3 : 2, lstm ? "LSTM" : "GRU", inputs, how)) {
      net.output(y);
    }
    EXPECT_THAT(checked(net).steps, ElementsAre("product", lstm ? "lstm" : "gru"));
  }
}

}  // namespace
}  // namespace tenon::test
