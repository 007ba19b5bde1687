// Layers on 8-bit values. Scales are powers of two, so every engine's sums are exact and the
// answers must be equal to the last bit.
#include "harness.hpp"
#include "platform/machine.hpp"

namespace tenon::test {
namespace {

using ::testing::Each;
using ::testing::StartsWith;

/// Whether this CPU runs QDQ layers on bytes, as those with AVX2 or dot products do.
bool runs_qdq_on_bytes() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") != 0;
#else
  return has_cpu_feature("dotprod").value();
#endif
}

class QdqNetwork : public Network {
 public:
  explicit QdqNetwork(DType dtype) : dtype_(dtype) {}

  ValueId byte(int unsigned_value) {
    return dtype_ == DType::UInt8
               ? constant<uint8_t>({}, {static_cast<uint8_t>(unsigned_value)})
               : constant<int8_t>({}, {static_cast<int8_t>(unsigned_value - 128)});
  }
  ValueId real_input(const Shape& shape) {
    const ValueId bytes = given(random_bytes(shape, dtype_, inputs.size() + 1));
    return node("DequantizeLinear", {bytes, constant<float>({}, {kStep}), byte(101)});
  }
  ValueId rounded(ValueId x, float step = kStep, int zero = 77) {
    const ValueId scale = constant<float>({}, {step});
    return node("DequantizeLinear",
                {node("QuantizeLinear", {x, scale, byte(zero)}), scale, byte(zero)});
  }
  /// Weights of the whole range, with a scale for each index of the axis.
  ValueId real_weights(const Shape& shape, int64_t axis) {
    return node("DequantizeLinear",
                {constant(random_bytes(shape, DType::Int8, ++seed_)), scales(shape[axis], 1)},
                {integer("axis", axis)});
  }
  ValueId layer(ValueId x, const Shape& filter, int64_t stride = 1, int64_t pad = 0,
                int64_t groups = 1) {
    std::vector<int32_t> sums(filter[0]);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = (static_cast<int32_t>(i) * 997 % 4001) - 2000;
    const ValueId bias =
        node("DequantizeLinear", {constant({filter[0]}, sums), scales(filter[0], kStep)},
             {integer("axis", 0)});
    const size_t axes = filter.size() - 2;
    return node("Conv", {x, real_weights(filter, 0), bias},
                {ints("strides", Ints(axes, stride)), ints("pads", Ints(2 * axes, pad)),
                 integer("group", groups)});
  }

 private:
  static constexpr float kStep = 0x1p-4F;

  ValueId scales(int64_t count, float factor) {
    std::vector<float> all(count);
    for (size_t i = 0; i < all.size(); ++i) all[i] = factor * (i % 3 == 0 ? 0x1p-9F : 0x1p-8F);
    return constant({count}, all);
  }

  DType dtype_;
  unsigned seed_ = 10;
};

/// Winograd's method would round, where a CPU runs these in floats.
Steps checked_exactly(const Network& network) {
  const std::vector<Tensor> expected = reference_for(network);
  Outcome outcome;
  for (const char* isa : {"baseline", "sse4", "avx2", "avx2_vnni", "avx512", "auto"}) {
    outcome = run_on(host_with("onednn", {std::string("isa=") + isa, "winograd=false"}), network);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_answer(outcome.outputs[i], expected[i], 0)) << isa << ", output " << i;
    }
  }
  return outcome.steps;
}

TEST(Bytes, AResidualNetworkStaysInBytesBetweenItsLayers) {
  QdqNetwork net(DType::UInt8);
  ValueId x = net.rounded(
      net.node("Relu", {net.layer(net.real_input({2, 3, 23, 19}), {21, 3, 5, 5}, 2, 2)}));
  x = net.rounded(
      net.node("MaxPool", {x}, {ints("kernel_shape", {3, 3}), ints("pads", {1, 1, 1, 1})}));
  ValueId y = net.rounded(net.layer(x, {70, 21, 1, 1}));
  y = net.rounded(net.node("Relu", {net.layer(y, {70, 1, 3, 3}, 1, 1, 70)}));
  y = net.rounded(net.layer(y, {21, 70, 1, 1}), 0.125F, 131);
  y = net.rounded(net.node("Relu", {net.node("Add", {x, y})}), 0.25F, 9);
  net.output(y);
  const Steps steps = checked_exactly(net);
  if (!runs_qdq_on_bytes()) return;
  EXPECT_THAT(steps, ElementsAre("integer_convolution", "max_pool", "integer_product",
                                 "integer_depthwise", "integer_product", "convert"));
}

TEST(Bytes, ConvolutionsOfEveryFormMatchPortable) {
  struct Form {
    Shape input, filter;
    int64_t stride, pad, groups;
  };
  const Form forms[] = {
      {{1, 17, 9, 31}, {35, 17, 3, 3}, 1, 1, 1},   {{3, 5, 67}, {9, 5, 7}, 2, 3, 1},
      {{1, 24, 7, 7}, {24, 4, 3, 3}, 1, 1, 6},     {{1, 10, 8, 5}, {38, 5, 2, 3}, 1, 0, 2},
      {{2, 33, 9, 8}, {33, 1, 5, 5}, 2, 2, 33},    {{1, 6, 9, 8}, {12, 1, 3, 3}, 1, 1, 6},
      {{1, 7, 4, 5, 3}, {5, 7, 2, 3, 2}, 1, 1, 1}, {{1, 19, 9, 9}, {16, 19, 1, 1}, 2, 0, 1}};
  for (const DType dtype : {DType::UInt8, DType::Int8}) {
    QdqNetwork net(dtype);
    for (const Form& form : forms) {
      const ValueId x = net.real_input(form.input);
      const auto layer = [&] {
        return net.layer(x, form.filter, form.stride, form.pad, form.groups);
      };
      net.output(net.rounded(layer())).output(layer());
    }
    const Steps steps = checked_exactly(net);
    if (runs_qdq_on_bytes()) {
      EXPECT_THAT(steps, ::testing::AllOf(
                             Contains("convert"),
                             Each(::testing::AnyOf(StartsWith("integer_"), "look_up", "convert"))));
    }
  }
}

TEST(Bytes, ABiasAtTheEndOfItsRangeDoesNotWrap) {
  std::vector<int32_t> ends(8, INT32_MAX);
  for (size_t i = 0; i < ends.size(); i += 2) ends[i] = INT32_MIN;
  for (const int64_t groups : {1, 8}) {
    QdqNetwork net(DType::UInt8);
    const ValueId weights = net.node(
        "DequantizeLinear", {net.constant(random_bytes({8, 8 / groups, 3, 3}, DType::Int8)),
                             net.constant<float>({}, {0x1p-26F})});
    const ValueId bias = net.node("DequantizeLinear",
                                  {net.constant({8}, ends), net.constant<float>({}, {0x1p-30F})});
    net.output(net.rounded(net.node("Conv", {net.real_input({1, 8, 6, 7}), weights, bias},
                                    {integer("group", groups)})));
    checked_exactly(net);
  }
}

TEST(Bytes, FunctionsBetweenTwoRoundingsBecomeATable) {
  QdqNetwork net(DType::Int8);
  const ValueId x = net.rounded(net.layer(net.real_input({1, 8, 5, 9}), {37, 8, 1, 1}));
  const ValueId gate = net.rounded(net.node("Abs", {x}), 0.5F, 0);
  const ValueId y = net.rounded(net.node("Mul", {x, gate}), 0.25F, 99);
  const ValueId joined =
      net.node("Concat", {y, net.real_input({1, 3, 5, 9})}, {integer("axis", 1)});
  net.output(net.layer(net.rounded(joined), {4, 40, 1, 1}));
  const Steps steps = checked_exactly(net);
  if (runs_qdq_on_bytes()) {
    EXPECT_THAT(steps, ::testing::AllOf(Contains("look_up"),
                                        Each(::testing::AnyOf("integer_product", "look_up"))));
  }
}

TEST(Bytes, AValueThatOthersReadIsNotFoldedIntoATable) {
  QdqNetwork net(DType::UInt8);
  const ValueId x = net.real_input({3, 50});
  const ValueId size = net.node("Abs", {x});
  net.output(net.rounded(net.node("Neg", {size}))).output(size);
  net.output(net.rounded(net.node("Mul", {x, net.real_input({3, 1})})));
  net.output(net.rounded(net.node("Sub", {net.real_input({50}), x})));
  checked_exactly(net);
}

TEST(Bytes, ProductsTakeEitherOrderOfWeights) {
  QdqNetwork net(DType::Int8);
  const ValueId x =
      net.rounded(net.node("MatMul", {net.real_input({2, 7, 45}), net.real_weights({45, 51}, 1)}));
  const ValueId rows = net.rounded(net.node("Reshape", {x, net.list({14, 51})}));
  net.output(net.node("Gemm", {rows, net.real_weights({13, 51}, 0)}, {integer("transB", 1)}));
  const Steps steps = checked_exactly(net);
  EXPECT_EQ(std::ranges::count(steps, "integer_product"), runs_qdq_on_bytes() ? 2 : 0);
}

TEST(Bytes, TwoLayersMayShareTheirWeights) {
  QdqNetwork net(DType::UInt8);
  const ValueId weights = net.real_weights({5, 4, 3, 3}, 0);
  for (int i = 0; i < 2; ++i) net.output(net.node("Conv", {net.real_input({1, 4, 6, 7}), weights}));
  const Steps steps = checked_exactly(net);
  EXPECT_EQ(std::ranges::count(steps, "integer_convolution"), runs_qdq_on_bytes() ? 2 : 0);
}

TEST(Bytes, ConvIntegerIsExactForAnyZeroPoints) {
  for (const DType dtype : {DType::UInt8, DType::Int8}) {
    for (const int64_t groups : {1, 3, 12}) {
      Network net;
      net.output(net.node(
          "ConvInteger",
          {net.given(random_bytes({2, 12, 9, 7}, dtype)),
           net.constant(random_bytes({12, 12 / groups, 3, 2}, DType::UInt8, 2)),
           net.given(random_bytes({}, dtype, 3)),
           net.constant(random_bytes({12}, DType::UInt8, 4))},
          {integer("group", groups), ints("pads", {1, 1, 2, 0}), ints("dilations", {2, 1})}));
      EXPECT_THAT(checked_exactly(net), Contains("integer_convolution"));
    }
  }
}

TEST(Bytes, NeighbouringPanelsEachKeepTheirOwnExtraSteps) {
  for (const int64_t columns : {48, 49, 64, 81, 130}) {
    Network net;
    net.output(
        net.node("MatMulInteger", {net.given(random_bytes({67, 21}, DType::UInt8)),
                                   net.constant(random_bytes({21, columns}, DType::UInt8, 2)),
                                   net.given(random_bytes({}, DType::UInt8, 3)),
                                   net.constant(random_bytes({columns}, DType::UInt8, 4))}));
    EXPECT_THAT(checked_exactly(net), Contains("integer_product"));
  }
}

TEST(Bytes, TheLargestInputsAndWeightsDoNotSaturate) {
  // One pair in 64 is large, which leaves the quick instruction in use.
  for (const size_t period : {1, 128}) {
    std::vector<int8_t> weights(size_t{1024} * 3, 1);
    for (size_t i = 0; i < weights.size(); ++i) {
      if (i / 3 % period < 2) weights[i] = i % 3 == 0 ? INT8_MIN : INT8_MAX;
    }
    Network net;
    const std::vector<uint8_t> largest(size_t{5} * 1024, UINT8_MAX);
    net.output(net.node("MatMulInteger", {net.given(Tensor::copy({5, 1024}, largest).get()),
                                          net.constant({1024, 3}, weights)}));
    checked_exactly(net);
  }
}

}  // namespace
}  // namespace tenon::test
