// Each kind of network, small. With no fallback, one submission means one region.
#include "harness.hpp"
#include "support/decoder_nodes.hpp"

namespace tenon::test {
namespace {

class VulkanNetwork : public Vulkan {
 protected:
  void expect_one_region(const Net& net, double tolerance = 1e-4) {
    expect_same_answer(net, tolerance);
    const Module module = load(net).get();
    stand_in().submissions = 0;
    ASSERT_OK(module.run(net.inputs));
    EXPECT_EQ(stand_in().submissions, 1);
  }
};

ValueId joined(Net& net, std::vector<ValueId> parts) {
  return net.node("Concat", std::move(parts), {on_axis(1)});
}

TEST_F(VulkanNetwork, ADenseBlock) {
  Net net;
  ValueId x = net.random({2, 8, 6, 6});
  for (const int64_t channels : {8, 12}) {
    const auto list = [&] { return net.weights({channels}); };
    const ValueId normal =
        net.node("BatchNormalization", {x, list(), list(), list(), net.node("Abs", {list()})});
    x = joined(net, {x, net.conv(net.node("Relu", {normal}), {4, channels, 3, 3}, {padded(1)})});
  }
  net.output(x);
  expect_one_region(net);
}

TEST_F(VulkanNetwork, AUNetWithAnArgMaxHead) {
  Net net;
  const ValueId mirrored =
      net.node("Pad", {net.random({1, 4, 6, 8}), net.ints({0, 0, 1, 1, 0, 0, 1, 1})},
               {string_attribute("mode", "reflect")});
  const ValueId skip = net.node("InstanceNormalization", {net.conv(mirrored, {8, 4, 3, 3}),
                                                          net.weights({8}), net.weights({8})});
  const ValueId low = net.conv(skip, {8, 8, 3, 3}, {padded(1), strided(2)});
  const ValueId up = net.node("ConvTranspose", {low, net.weights({8, 4, 4, 4}), net.weights({4})},
                              {padded(1), strided(2)});
  const ValueId scores =
      net.node("Resize", {joined(net, {skip, up}), kNone, kNone, net.ints({1, 12, 15, 19})},
               {string_attribute("mode", "linear")});
  net.output(scores).output(net.node("ArgMax", {scores}, {on_axis(1)}));
  expect_one_region(net);
}

TEST_F(VulkanNetwork, ADetectorsPyramid) {
  Net net;
  const auto layer = [&](ValueId x, int64_t channels, int64_t stride) {
    const ValueId y = net.conv(x, {8, channels, 3, 3}, {padded(1), strided(stride)});
    return net.node("Mul", {y, net.node("Sigmoid", {y})});
  };
  const ValueId fine = layer(net.random({1, 4, 8, 8}), 4, 1);
  const ValueId larger =
      net.node("Resize", {layer(fine, 8, 2), kNone, net.constant<float>({4}, {1, 1, 2, 2})});
  net.output(
      net.node("Reshape", {layer(joined(net, {larger, fine}), 16, 1), net.ints({1, 8, -1})}));
  expect_one_region(net);
}

TEST_F(VulkanNetwork, ATextEncoderInFloat16FromIdsToPooling) {
  Net net;
  const auto half = [&](const Shape& shape) {
    return net.cast(net.weights(shape), DType::Float16);
  };
  const ValueId ids = net.given<int64_t>({2, 5}, {3, 19, -1, 7, 0, 1, 2, 0, 0, 0});
  const ValueId real = net.node("Not", {net.node("Equal", {ids, net.ints({0})})});
  const ValueId positions = net.node("CumSum", {net.cast(real, DType::Int64), net.ints({1})});
  ValueId x = net.node("Add", {net.node("Gather", {half({20, 16}), ids}),
                               net.node("Gather", {half({6, 16}), positions})});
  x = net.node("Attention",
               {net.node("MatMul", {x, half({16, 16})}), x, x,
                net.node("Unsqueeze", {real, net.ints({1, 2})})},
               {int_attribute("q_num_heads", 2), int_attribute("kv_num_heads", 2)});
  x = net.node("LayerNormalization", {x, half({16}), half({16})});
  net.output(net.cast(net.node("ReduceMean", {x, net.ints({1})}), DType::Float32));
  expect_one_region(net, 1e-2);
}

// Scales that are powers of two keep every sum exact, so no value can round the other way.
TEST_F(VulkanNetwork, QuantisedInEachOfOnnxRuntimesThreeForms) {
  Net net;
  const ValueId step = net.scalar(1.0F / 64);
  const ValueId wide_step = net.scalar(1.0F / 8);
  const ValueId zero = net.constant<uint8_t>({}, {120});
  const ValueId none = net.constant<int8_t>({}, {0});
  const auto codes = [&](const Shape& shape) {
    return net.constant(random_codes(shape, DType::Int8));
  };
  const ValueId x = net.random({1, 4, 5, 6});
  const ValueId bytes = net.node("QuantizeLinear", {x, step, zero});

  const ValueId steps = net.constant<float>({3}, {1.0F / 64, 1.0F / 128, 1.0F / 256});
  const ValueId sums =
      net.node("Conv", {net.node("DequantizeLinear", {bytes, step, zero}),
                        net.node("DequantizeLinear", {codes({3, 4, 3, 3}), steps}, {on_axis(0)})});
  net.output(net.node("DequantizeLinear",
                      {net.node("QuantizeLinear", {sums, wide_step, zero}), wide_step, zero}));

  net.output(net.node("QLinearConv",
                      {bytes, step, zero, codes({5, 4, 3, 3}), step, none, wide_step, zero,
                       net.constant<int32_t>({5}, {900, -70, 0, 3, 1})},
                      {padded(1)}));

  const std::vector<ValueId> ranged = net.node_with_outputs(3, "DynamicQuantizeLinear", {x});
  net.output(net.node("MatMulInteger", {ranged[0], codes({6, 7}), ranged[2], none}));
  net.output(ranged[1]);
  expect_one_region(net);
}

TEST_F(VulkanNetwork, ABiasAtTheEndOfItsRangeDoesNotWrap) {
  Net net;
  const ValueId x = net.given(random_codes({1, 4, 5, 6}));
  const ValueId fine = net.scalar(0x1p-13F);
  const ValueId zero = net.constant<uint8_t>({}, {120});
  const std::vector<int32_t> ends = {INT32_MAX, INT32_MIN, 0, INT32_MAX};
  for (const int64_t groups : {1, 4}) {
    for (const ValueId bias : {net.constant({4}, ends), net.given({4}, ends)}) {
      net.output(
          net.node("QLinearConv",
                   {x, fine, zero, net.constant(random_codes({4, 4 / groups, 3, 3}, DType::Int8)),
                    fine, net.constant<int8_t>({}, {0}), net.scalar(1), zero, bias},
                   {int_attribute("group", groups)}));
    }
  }
  expect_one_region(net);
}

ValueId dequantised(Net& net, const Shape& shape, DType dtype, std::optional<int64_t> axis) {
  const Shape each = axis ? Shape{shape[*axis]} : Shape{};
  const ValueId zero = dtype == DType::UInt8 ? net.constant(random_codes(each)) : kNone;
  return net.node("DequantizeLinear",
                  {net.constant(random_codes(shape, dtype)), net.weights(each), zero},
                  {on_axis(axis.value_or(0))});
}

TEST_F(VulkanNetwork, QuantisedWeightsWithScalesAlongAnyAxis) {
  const std::optional<int64_t> axes[] = {std::nullopt, 0, 1};
  for (const DType dtype : {DType::Int8, DType::UInt8}) {
    Net net;
    const ValueId image = net.random({2, 6, 5, 4});
    const ValueId rows = net.random({3, 6});
    const Attribute in_two = int_attribute("group", 2);
    for (const std::optional<int64_t> axis : axes) {
      const auto layer = [&](const char* op, ValueId x, const Shape& shape,
                             std::vector<Attribute> attributes) {
        net.output(net.node(op, {x, dequantised(net, shape, dtype, axis)}, std::move(attributes)));
      };
      layer("Conv", image, {10, 3, 3, 2}, {in_two});
      layer("Conv", image, {6, 1, 3, 3}, {int_attribute("group", 6)});
      layer("ConvTranspose", image, {6, 5, 2, 3}, {in_two, strided(2)});
      layer("MatMul", image, {4, 7}, {});
      layer("Gemm", rows, {7, 6}, {int_attribute("transB", 1)});
      layer("Gemm", rows, {6, 7}, {});
    }
    expect_same_answer(net);
  }
}

TEST_F(VulkanNetwork, QuantisedWeightsStayBytesOnTheDevice) {
  use_lavapipe();
  constexpr uint64_t kWeights = 512 * 512;
  Net net;
  net.output(
      net.node("MatMul", {net.random({2, 512}), dequantised(net, {512, 512}, DType::Int8, 1)}));
  expect_same_answer(net);
  EXPECT_GE(stand_in().allocated_bytes, kWeights);
  EXPECT_LT(stand_in().allocated_bytes, 2 * kWeights);
}

}  // namespace
}  // namespace tenon::test
