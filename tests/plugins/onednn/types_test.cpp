#include <cmath>

#include "harness.hpp"

namespace tenon::test {
namespace {

Tensor cast_to(const Tensor& tensor, DType dtype) {
  Network net;
  net.output(net.node("Cast", {net.given(tensor)}, {integer("to", static_cast<int64_t>(dtype))}));
  return reference_for(net)[0];
}

TEST(HalfPrecision, LayersComputeInFloat32AndRoundOnce) {
  // Many rows share weights that are widened once.
  for (const int64_t run : {0, 1, 2, 3}) {
    const DType dtype = run % 2 == 0 ? DType::Float16 : DType::BFloat16;
    const int64_t batch = run < 2 ? 1 : 5;
    // The same numbers twice: as they are, and widened.
    const auto build = [&](DType held) {
      const auto values = [&](const Shape& shape) {
        return cast_to(cast_to(random_tensor(shape), dtype), held);
      };
      Network net;
      ValueId x =
          net.node("Conv", {net.given(values({batch, 16, 15, 14})),
                            net.constant(values({16, 16, 3, 3})), net.constant(values({16}))});
      x = net.node("Reshape", {net.node("Tanh", {x}), net.list({8 * batch, 312})});
      x = net.node("Add", {net.node("MatMul", {x, net.constant(values({312, 233}))}),
                           net.constant(values({233}))});
      net.output(net.node("LayerNormalization", {x, net.constant(values({233}))}));
      return net;
    };
    const Tensor expected = reference_for(build(DType::Float32))[0];
    for (const char* isa : {"isa=baseline", "isa=avx2", "isa=auto"}) {
      const Tensor actual = run_on(host_with("onednn", {isa}), build(dtype)).outputs[0];
      ASSERT_EQ(actual.dtype(), dtype);
      EXPECT_TRUE(same_answer(cast_to(actual, DType::Float32), expected,
                              dtype == DType::Float16 ? 6e-4 : 4e-3));
    }
  }
}

TEST(HalfPrecision, CastRoundsAsPortableDoes) {
  Tensor values = random_tensor({77});
  const float specials[] = {NAN, -INFINITY, 65519, 65520, 1e-7F, 1 + 0x1p-11F, 1 + 0x1p-8F};
  std::ranges::copy(specials, values.elements<float>().begin());
  Network net;
  const ValueId x = net.given(values);
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const ValueId rounded = net.node("Cast", {x}, {integer("to", static_cast<int64_t>(dtype))});
    net.output(net.node("Cast", {net.node("Transpose", {rounded})}, {integer("to", 1)}));
  }
  const std::vector<Tensor> expected = reference_for(net);
  const Outcome outcome = checked(net);
  for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(same_answer(outcome.outputs[i], expected[i], 0));
}

TEST(Quantization, TiesNanAndSaturationMatchPortableExactly) {
  Tensor values = random_tensor({3, 7, 9});
  for (float& value : values.elements<float>()) value = std::round(value * 400) / 4;
  std::ranges::copy(std::array{NAN, INFINITY, -INFINITY}, values.elements<float>().begin());
  for (const DType dtype : {DType::UInt8, DType::Int8}) {
    for (const Shape& shape : {Shape{}, Shape{7}}) {
      Network net;
      const ValueId scale = net.constant(shape, std::vector<float>(shape.empty() ? 1 : 7, 0.5F));
      const ValueId zero = net.constant(random_bytes(shape, dtype));
      const ValueId x = net.given(values);
      const auto up = [&](ValueId from) {
        return net.node("DequantizeLinear", {from, scale, zero});
      };
      net.output(net.node("QuantizeLinear", {x, scale, zero}));
      net.output(up(net.node("QuantizeLinear", {net.node("Neg", {x}), scale, zero})));
      net.output(up(net.given(random_bytes({3, 7, 9}, dtype))));
      checked(net);
    }
  }
}

TEST(Quantization, AQdqLayerWithAScaleForEachFeatureMatchesPortable) {
  // Powers of two keep every sum exact, so that no value rounds either way.
  Network net;
  const auto scales = [&](int64_t count, float scale) {
    return net.constant({count}, std::vector<float>(count, scale));
  };
  const std::vector<Attribute> first_axis = {integer("axis", 0)};
  const ValueId zero = net.constant<uint8_t>({}, {3});
  const ValueId step = net.constant<float>({}, {0.25F});
  const ValueId x =
      net.node("DequantizeLinear", {net.given(random_bytes({1, 5, 9, 8}, DType::UInt8)),
                                    net.constant<float>({}, {0x1p-6F}), zero});
  const ValueId weights = net.node(
      "DequantizeLinear",
      {net.constant(random_bytes({7, 5, 3, 3}, DType::Int8)), scales(7, 0x1p-7F)}, first_axis);
  const ValueId bias = net.node(
      "DequantizeLinear",
      {net.constant<int32_t>({7}, {9, -4000, 77, 0, 1, 9000, 5}), scales(7, 0x1p-13F)}, first_axis);
  const ValueId y = net.node("Relu", {net.node("Conv", {x, weights, bias})});
  net.output(
      net.node("DequantizeLinear", {net.node("QuantizeLinear", {y, step, zero}), step, zero}));
  EXPECT_THAT(checked(net).steps, ::testing::Contains(::testing::EndsWith("convolution")));
}

TEST(Quantization, WeightsMayHaveAScaleForEachColumnOrBlock) {
  Network net;
  const ValueId x = net.random({3, 10});
  const ValueId weights = net.constant(random_bytes({10, 7}, DType::UInt8));
  const auto product = [&](const Shape& shape, int64_t axis, int64_t block) {
    const ValueId zeros = net.constant(random_bytes(shape, DType::UInt8, 2));
    const ValueId real = net.node("DequantizeLinear", {weights, net.weights(shape), zeros},
                                  {integer("axis", axis), integer("block_size", block)});
    net.output(net.node("MatMul", {x, real}));
  };
  product({7}, 1, 0);
  product({10}, 0, 0);
  product({3, 7}, 0, 4);
  product({10, 4}, 1, 2);
  checked(net);
}

/// Random bytes within `spread` of `centre`, and a few neighbours at the type's ends.
Tensor byte_weights(const Shape& shape, DType dtype, int centre, int spread) {
  Tensor bytes = random_bytes(shape, dtype, 3);
  auto* data = static_cast<uint8_t*>(bytes.data());
  for (size_t i = 0; i < bytes.size(); ++i) data[i] = centre - spread + (data[i] % (2 * spread));
  const int highest = dtype == DType::Int8 ? 127 : 255;
  for (int64_t k = 0; k < std::min<int64_t>(shape[0], 2); ++k) {
    data[k * shape[1]] = highest;
    data[(k * shape[1]) + shape[1] - 1] = highest + 1;
  }
  return bytes;
}

TEST(IntegerProduct, SumsAreExactForAnySignsZeroPointsAndSizesOfWeight) {
  const Shape sizes[] = {{1, 1, 1}, {7, 67, 37}, {50, 128, 70}, {13, 1701, 9}};
  for (int form = 0; form < 32; ++form) {
    SCOPED_TRACE(form);
    const Shape& size = sizes[form % 4];
    const DType input = (form + (form / 4)) % 2 == 0 ? DType::UInt8 : DType::Int8;
    const DType dtype = (form & 4) != 0 ? DType::UInt8 : DType::Int8;
    const int spread = (form & 8) != 0 ? 128 : 60;
    Network net;
    const Tensor weights =
        byte_weights({size[1], size[2]}, dtype, dtype == DType::Int8 ? 0 : 128, spread);
    std::vector<ValueId> inputs = {net.given(random_bytes({size[0], size[1]}, input)),
                                   net.constant(weights)};
    if ((form & 16) != 0) {
      inputs.push_back(net.given(random_bytes({}, input, 4)));
      inputs.push_back(net.constant(random_bytes({size[2]}, dtype, 5)));
    }
    net.output(net.node("MatMulInteger", inputs));
    EXPECT_THAT(checked(net).steps, ::testing::Contains("integer_product"));
  }
}

TEST(IntegerProduct, ADynamicallyQuantisedLayerIsFused) {
  for (const Shape& scales : {Shape{}, Shape{45}}) {
    Network net;
    const auto bytes =
        net.node_with_outputs(3, "DynamicQuantizeLinear", {net.random({2, 131, 64})});
    const ValueId weights = net.constant(byte_weights({64, 45}, DType::Int8, 0, 60));
    const ValueId sums = net.node("MatMulInteger", {bytes[0], weights, bytes[2]});
    ValueId y = net.node("Cast", {sums}, {integer("to", 1)});
    y = net.node("Mul", {y, net.node("Mul", {bytes[1], net.weights(scales)})});
    net.output(net.node("Gelu", {net.node("Add", {net.weights({45}), y})})).output(bytes[1]);
    const Steps steps = checked(net).steps;
    ASSERT_GE(steps.size(), 3U);
    EXPECT_EQ(steps[0], "dynamic_quantize");
    EXPECT_EQ(std::ranges::count(steps, "arithmetic"), 1) << "the product of the scales";
    EXPECT_EQ(steps.back(), "integer_product");
  }
}

TEST(IntegerProduct, DynamicQuantisationMatchesPortableExactly) {
  for (const float odd : {0.0F, NAN, -7.0F}) {
    Tensor values = random_tensor({3, 11'003});
    values.elements<float>()[20'000] = odd;
    Network net;
    for (const ValueId y : net.node_with_outputs(3, "DynamicQuantizeLinear", {net.given(values)}))
      net.output(y);
    checked(net);
  }
}

TEST(Quantization, QLinearConvMatchesPortableExactly) {
  for (const int64_t groups : {1, 3, 6}) {
    Network net;
    const ValueId y = net.node(
        "QLinearConv",
        {net.given(random_bytes({2, 6, 9, 7}, DType::UInt8)), net.constant<float>({}, {0x1p-4F}),
         net.constant<uint8_t>({}, {120}),
         net.constant(random_bytes({6, 6 / groups, 3, 3}, DType::Int8)),
         net.constant<float>({6}, {0x1p-5F, 0x1p-6F, 0x1p-4F, 0x1p-5F, 0x1p-7F, 0x1p-5F}),
         net.constant(Shape{6}, std::vector<int8_t>(6)), net.constant<float>({}, {0.5F}),
         net.constant<uint8_t>({}, {99}), net.constant<int32_t>({6}, {9, -4000, 77, 0, 1, 9000})},
        {integer("group", groups), ints("pads", {1, 1, 0, 1})});
    net.output(y);
    checked(net);
  }
}

TEST(IntegerProduct, QLinearMatMulRoundsAndSaturates) {
  Network net;
  const auto scale = [&](float value) { return net.constant<float>({}, {value}); };
  net.output(net.node("QLinearMatMul", {net.given(random_bytes({2, 5, 23}, DType::UInt8)),
                                        scale(0.125F), net.constant<uint8_t>({}, {120}),
                                        net.constant(random_bytes({23, 19}, DType::Int8)),
                                        scale(0x1p-5F), net.constant<int8_t>({}, {-3}), scale(0.5F),
                                        net.constant<uint8_t>({}, {99})}));
  checked(net);
}

}  // namespace
}  // namespace tenon::test
