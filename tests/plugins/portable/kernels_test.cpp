// Answers worked out from ONNX's specification, for what a comparison with ONNX Runtime cannot
// reach: types that it lacks, empty tensors, limits, and cases where it departs from ONNX.
#include <cmath>
#include <numeric>

#include "portable.hpp"

namespace tenon::test {
namespace {

using Bytes8 = std::vector<uint8_t>;
using Halves = std::vector<uint16_t>;

#define EXPECT_FLOATS(actual, ...) EXPECT_TRUE(same_answer(actual, floats(__VA_ARGS__), 1e-6))

Tensor counting_tensor(const Shape& shape) {
  Tensor tensor = Tensor::allocate(DType::Float32, shape).get();
  std::iota(tensor.elements<float>().begin(), tensor.elements<float>().end(), 1.0F);
  return tensor;
}

TEST(Elementwise, BroadcastsBothOperandsAndScalars) {
  EXPECT_FLOATS(run_node("Sub", {floats({2, 1}, {10, 20}), floats({3}, {1, 2, 3})}), {2, 3},
                {9, 8, 7, 19, 18, 17});
  EXPECT_FLOATS(run_node("Div", {floats({}, {6}), floats({}, {4})}), {}, {1.5});
  EXPECT_FLOATS(run_node("Mean", {floats({}, {3}), floats({2}, {0, 3}), floats({2, 1}, {0, 6})}),
                {2, 2}, {1, 2, 3, 4});
}

TEST(Elementwise, IntegersWrapAndKeepAll64Bits) {
  const Tensor lowest = longs({1}, {INT64_MIN});
  EXPECT_THAT(words_of<int64_t>(run_node("Div", {lowest, longs({1}, {-1})})),
              ElementsAre(INT64_MIN));
  EXPECT_THAT(words_of<int64_t>(run_node("Mod", {lowest, longs({1}, {-1})})), ElementsAre(0));
  EXPECT_THAT(words_of<int64_t>(run_node("Pow", {longs({1}, {3}), longs({1}, {39})})),
              ElementsAre(4052555153018976267));
  const Tensor bytes = encoded<int8_t>(DType::Int8, {2}, {127, -128});
  EXPECT_THAT(words_of<int8_t>(run_node("Add", {bytes, bytes})), ElementsAre(-2, 0));
  const Tensor huge = encoded<uint64_t>(DType::UInt64, {2}, {UINT64_MAX, 1});
  EXPECT_THAT(words_of<uint64_t>(run_node("ReduceMax", {huge})), ElementsAre(UINT64_MAX));
  EXPECT_THAT(words_of<uint64_t>(
                  run_node("BitShift", {huge, huge}, {string_attribute("direction", "LEFT")})),
              ElementsAre(0, 2));
}

TEST(Elementwise, ActivationsReachTheirLimitsAndKeepNaN) {
  const Tensor x = floats({5}, {-INFINITY, -200, NAN, 200, INFINITY});
  EXPECT_FLOATS(run_node("Sigmoid", {x}), {5}, {0, 0, NAN, 1, 1});
  EXPECT_FLOATS(run_node("Tanh", {x}), {5}, {-1, -1, NAN, 1, 1});
  EXPECT_FLOATS(run_node("Erf", {x}), {5}, {-1, -1, NAN, 1, 1});
  EXPECT_FLOATS(run_node("Relu", {x}), {5}, {0, 0, NAN, 200, INFINITY});
  EXPECT_FLOATS(run_node("Softplus", {x}), {5}, {0, 0, NAN, 200, INFINITY});
  EXPECT_FLOATS(run_node("Max", {x, floats({}, {1})}), {5}, {1, 1, NAN, 200, INFINITY});
  EXPECT_THAT(elements_of(run_node("Gelu", {floats({2}, {-1e6, 1e6})})), ElementsAre(0, 1e6));
}

TEST(Elementwise, VectorisedFunctionsAgreeWithTheCLibrary) {
  Floats x(4001);
  for (size_t i = 0; i < x.size(); ++i) x[i] = (static_cast<float>(i) - 2000) / 100;
  const Tensor input = floats({4001}, x);
  const Floats sigmoid = elements_of(run_node("Sigmoid", {input}));
  const Floats tanh = elements_of(run_node("Tanh", {input}));
  const Floats erf = elements_of(run_node("Erf", {input}));
  for (size_t i = 0; i < x.size(); ++i) {
    const double at = x[i];
    ASSERT_NEAR(sigmoid[i] * (1 + std::exp(-at)), 1, 1e-6) << at;
    ASSERT_NEAR(tanh[i], std::tanh(at), 1e-6) << at;
    ASSERT_NEAR(erf[i], std::erf(at), 1e-6) << at;
  }
}

TEST(Resize, NearestFindsAnExactTieBetweenSizes) {
  const auto middle = [](int64_t from, int64_t to, const char* mode) {
    return elements_of(run_node("Resize", {counting_tensor({from}), {}, {}, longs({1}, {to})},
                                {string_attribute("nearest_mode", mode)}))[to / 2];
  };
  for (const auto& [from, to] : {std::pair{14, 19}, {36, 21}, {44, 13}, {600, 777}}) {
    EXPECT_EQ(middle(from, to, "round_prefer_floor"), from / 2);
    EXPECT_EQ(middle(from, to, "round_prefer_ceil"), (from / 2) + 1);
  }
}

TEST(ConvTranspose, SameWithAWideStrideLeavesMarginsThatHoldTheBias) {
  const auto spread = [](const char* mode) {
    return run_node("ConvTranspose",
                    {counting_tensor({1, 1, 2}), floats({1, 1, 1}, {10}), floats({1}, {1})},
                    {ints_attribute("strides", {4}), string_attribute("auto_pad", mode)});
  };
  EXPECT_FLOATS(spread("SAME_UPPER"), {1, 1, 8}, {1, 1, 11, 1, 1, 1, 21, 1});
  EXPECT_FLOATS(spread("SAME_LOWER"), {1, 1, 8}, {1, 11, 1, 1, 1, 21, 1, 1});
}

TEST(Cast, EveryFloat16SurvivesARoundTrip) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    Halves codes(1 << 16);
    std::iota(codes.begin(), codes.end(), 0);
    const Tensor wide =
        run_node("Cast", {encoded(dtype, {1 << 16}, codes)}, {cast_to(DType::Float32)});
    const Halves back = words_of<uint16_t>(run_node("Cast", {wide}, {cast_to(dtype)}));
    const int infinity = dtype == DType::Float16 ? 0x7C00 : 0x7F80;
    const Floats values = elements_of(wide);
    for (const uint16_t code : codes) {
      const bool is_nan = (code & 0x7FFF) > infinity;
      ASSERT_EQ(std::isnan(values[code]), is_nan) << code;
      ASSERT_TRUE(is_nan ? (back[code] & 0x7FFF) > infinity : back[code] == code) << code;
    }
  }
}

TEST(Cast, RoundsOnceAndToEven) {
  const std::vector<double> x = {2049, 2051, 2049.0000001, 65519.9, 65520, 0x1p-25, 0x1.8p-24};
  EXPECT_THAT(
      words_of<uint16_t>(run_node("Cast", {Tensor::copy({7}, x).get()}, {cast_to(DType::Float16)})),
      ElementsAre(0x6800, 0x6802, 0x6801, 0x7BFF, 0x7C00, 0, 2));
}

TEST(Cast, Float8SaturatesOnlyWhenAsked) {
  const Tensor x = floats({3}, {1, 1000, -INFINITY});
  const Attribute to = cast_to(DType::Float8E4M3FN);
  EXPECT_EQ(words_of<uint8_t>(run_node("Cast", {x}, {to})), (Bytes8{0x38, 0x7E, 0xFE}));
  EXPECT_EQ(words_of<uint8_t>(run_node("Cast", {x}, {to, int_attribute("saturate", 0)})),
            (Bytes8{0x38, 0x7F, 0xFF}));
}

TEST(Cast, PacksAnOddNumberOfNibbles) {
  const Tensor packed = run_node("Cast", {floats({3}, {-8, 7, -1})}, {cast_to(DType::Int4)});
  EXPECT_EQ(words_of<uint8_t>(packed), (Bytes8{0x78, 0x0F}));
  EXPECT_FLOATS(run_node("Cast", {packed}, {cast_to(DType::Float32)}), {3}, {-8, 7, -1});
}

TEST(Cast, GivesEveryFloatAnInteger) {
  const Tensor x = floats({4}, {NAN, INFINITY, -1e30, -2.9});
  EXPECT_THAT(words_of<int64_t>(run_node("Cast", {x}, {cast_to(DType::Int64)})),
              ElementsAre(0, INT64_MAX, INT64_MIN, -2));
}

TEST(EmptyInputs, ReduceToTheIdentity) {
  const Tensor x = floats({2, 0}, {});
  const Tensor axes = longs({1}, {1});
  EXPECT_FLOATS(run_node("ReduceSum", {x, axes}), {2, 1}, {0, 0});
  EXPECT_FLOATS(run_node("ReduceProd", {x, axes}), {2, 1}, {1, 1});
  EXPECT_FLOATS(run_node("ReduceLogSumExp", {x, axes}), {2, 1}, {-INFINITY, -INFINITY});
  EXPECT_THAT(words_of<int8_t>(run_node("ReduceMin", {encoded<int8_t>(DType::Int8, {0}, {})})),
              ElementsAre(127));
}

TEST(EmptyInputs, MultiplyToZerosOrTheBias) {
  const Tensor a = floats({1, 0}, {});
  const Tensor b = floats({0, 2}, {});
  EXPECT_FLOATS(run_node("MatMul", {a, b}), {1, 2}, {0, 0});
  EXPECT_FLOATS(run_node("Gemm", {a, b, floats({}, {3})}), {1, 2}, {3, 3});
  EXPECT_FLOATS(run_node("Einsum", {a, b}, {string_attribute("equation", "ij,jk")}), {1, 2},
                {0, 0});
  EXPECT_FLOATS(run_node("Conv", {floats({1, 0, 3}, {}), floats({1, 0, 2}, {}), floats({1}, {5})}),
                {1, 1, 2}, {5, 5});
  EXPECT_FLOATS(run_node("Det", {floats({0, 0}, {})}), {}, {1});
}

TEST(EmptyInputs, CanBePaddedAndSearched) {
  const Tensor x = floats({0}, {});
  EXPECT_FLOATS(run_node("Pad", {x, longs({2}, {1, 1}), floats({}, {7})}), {2}, {7, 7});
  EXPECT_EQ(run_node("NonZero", {x}).shape(), (Shape{1, 0}));
  EXPECT_EQ(run_node("Unique", {x}).shape(), (Shape{0}));
  EXPECT_EQ(run_node("NonZero", {floats({}, {2})}).shape(), (Shape{0, 1}));
}

TEST(Layout, PadCropsFirstAndRepeatsAsOftenAsNeeded) {
  const auto pad = [](const char* mode, int64_t before, int64_t after) {
    return elements_of(run_node("Pad", {floats({3}, {1, 2, 3}), longs({2}, {before, after})},
                                {string_attribute("mode", mode)}));
  };
  EXPECT_THAT(pad("reflect", 5, 0), ElementsAre(2, 1, 2, 3, 2, 1, 2, 3));
  EXPECT_THAT(pad("wrap", 0, 4), ElementsAre(1, 2, 3, 1, 2, 3, 1));
  EXPECT_THAT(pad("wrap", -1, 2), ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(pad("constant", -2, 1), ElementsAre(3, 0));
}

TEST(Layout, SliceTakesExtremeBoundsAndSteps) {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return elements_of(run_node(
        "Slice",
        {counting_tensor({3, 2}), longs({1}, {start}), longs({1}, {end}), {}, longs({1}, {step})}));
  };
  EXPECT_THAT(slice(INT64_MAX, INT64_MIN, -2), ElementsAre(5, 6, 1, 2));
  EXPECT_THAT(slice(INT64_MIN, INT64_MAX, INT64_MAX), ElementsAre(1, 2));
}

TEST(Windows, Col2ImDilatesAnyNumberOfAxes) {
  EXPECT_FLOATS(
      run_node("Col2Im", {counting_tensor({1, 2, 2}), longs({3}, {1, 1, 4}), longs({3}, {1, 1, 2})},
               {ints_attribute("dilations", {1, 1, 2})}),
      {1, 1, 1, 1, 4}, {1, 2, 3, 4});
}

TEST(Windows, PadsMayBeWiderThanTheKernel) {
  const Attribute pads = ints_attribute("pads", {2, 0});
  EXPECT_FLOATS(run_node("Conv", {floats({1, 1, 1}, {3}), floats({1, 1, 1}, {2})}, {pads}),
                {1, 1, 3}, {0, 0, 6});
}

TEST(Windows, AKernelFarLargerThanTheImageCostsNothing) {
  constexpr int64_t kHalf = 1 << 29;
  EXPECT_FLOATS(run_node("AveragePool", {counting_tensor({1, 1, 1, 2})},
                         {ints_attribute("kernel_shape", Longs(2, (2 * kHalf) + 1)),
                          ints_attribute("pads", Longs(4, kHalf))}),
                {1, 1, 1, 2}, {1.5, 1.5});
}

TEST(Windows, MaxPoolKeepsNaNWithOrWithoutIndices) {
  for (const size_t outputs : {1, 2}) {
    const auto pooled = try_node("MaxPool", {floats({1, 1, 4}, {1, NAN, 2, 3})},
                                 {ints_attribute("kernel_shape", {2})}, outputs);
    EXPECT_FLOATS(pooled.get()[0], {1, 1, 3}, {NAN, NAN, 3});
  }
}

TEST(Ranking, NaNRanksHighestAndTiesKeepTheirOrder) {
  const auto top = try_node("TopK", {floats({5}, {-0.0, 1, NAN, 0, -1}), longs({1}, {4})}, {}, 2);
  EXPECT_THAT(words_of<int64_t>(top.get()[1]), ElementsAre(2, 1, 0, 3));
}

TEST(Einsum, BroadcastsAnEllipsisAndTakesDiagonals) {
  EXPECT_FLOATS(run_node("Einsum", {counting_tensor({2, 2, 2}), floats({1}, {10})},
                         {string_attribute("equation", "...ii,...i->...")}),
                {2}, {50, 130});
}

TEST(Attention, AQueryThatSeesNothingGivesZeros) {
  const Tensor x = floats({1, 1, 2, 1}, {1, 2});
  const Tensor mask = encoded<uint8_t>(DType::Bool, {2, 2}, {0, 0, 0, 1});
  EXPECT_FLOATS(run_node("Attention", {x, x, x, mask}), {1, 1, 2, 1}, {0, 2});
}

TEST(Recurrent, BatchFirstLayoutIsTheSameLayerTransposed) {
  const auto moved = [](const Tensor& x, Longs order) {
    return run_node("Transpose", {x}, {ints_attribute("perm", std::move(order))});
  };
  const Tensor w = random_tensor({2, 8, 4}, 2);
  const Tensor r = random_tensor({2, 8, 2}, 3);
  const Tensor lengths = encoded<int32_t>(DType::Int32, {3}, {5, 2, 0});
  const auto lstm = [&](const Tensor& x, const Tensor& h, int64_t layout) {
    return try_node(
               "LSTM", {x, w, r, {}, lengths, h},
               {string_attribute("direction", "bidirectional"), int_attribute("layout", layout)}, 3)
        .get();
  };
  const Tensor x = random_tensor({5, 3, 4});
  const Tensor h = random_tensor({2, 3, 2}, 4);
  const std::vector<Tensor> by_time = lstm(x, h, 0);
  const std::vector<Tensor> by_batch = lstm(moved(x, {1, 0, 2}), moved(h, {1, 0, 2}), 1);
  EXPECT_TRUE(same_answer(by_batch[0], moved(by_time[0], {2, 0, 1, 3})));
  EXPECT_TRUE(same_answer(by_batch[2], moved(by_time[2], {1, 0, 2})));
}

TEST(Recurrent, EachActivationTakesTheNextAlphaAndBeta) {
  const Attribute names = {
      .name = "activations", .type = AttributeType::Strings, .strings = {"LeakyRelu", "Affine"}};
  const Tensor ones = floats({2, 1, 1}, {1, 1});
  EXPECT_FLOATS(run_node("RNN", {floats({1, 1, 1}, {-2}), ones, ones},
                         {string_attribute("direction", "bidirectional"), names,
                          floats_attribute("activation_alpha", {0.5, 3}),
                          floats_attribute("activation_beta", {1})}),
                {1, 2, 1, 1}, {-1, -5});
}

TEST(Signals, TheRealTransformInvertsAtOddAndEvenLengths) {
  const Attribute onesided = int_attribute("onesided", 1);
  for (const int64_t length : {1, 2, 7, 12}) {
    const Tensor x = random_tensor({2, length, 1});
    const Tensor spectrum = run_node("DFT", {x}, {onesided});
    EXPECT_TRUE(same_answer(
        run_node("DFT", {spectrum, longs({}, {length})}, {onesided, int_attribute("inverse", 1)}),
        x));
  }
}

TEST(Quantised, ProductsOfMixedSignsAreExact) {
  constexpr int64_t kDepth = 4099;
  const Tensor a = encoded(DType::UInt8, {1, kDepth}, Bytes8(kDepth, 255));
  const Tensor b = encoded(DType::Int8, {kDepth, 1}, Bytes8(kDepth, 127));
  EXPECT_THAT(words_of<int32_t>(run_node("MatMulInteger", {a, b})),
              ElementsAre(kDepth * 255 * 127));
}

TEST(Quantised, EachRowMayHaveItsOwnZeroPoint) {
  const Tensor a = encoded<uint8_t>(DType::UInt8, {2, 2}, {1, 2, 3, 4});
  const Tensor zeros = encoded<uint8_t>(DType::UInt8, {2}, {1, 3});
  EXPECT_THAT(words_of<int32_t>(run_node("MatMulInteger", {a, a, zeros})), ElementsAre(3, 4, 3, 4));
}

TEST(Kernels, UnpoolingCountsIndicesInTheShapeThatTheyWerePooledFrom) {
  const auto unpooled = [](const Longs& indices) {
    return run_node("MaxUnpool",
                    {floats({1, 2, 1}, {7, 9}), longs({1, 2, 1}, indices), longs({3}, {1, 2, 3})},
                    {ints_attribute("kernel_shape", {2}), ints_attribute("strides", {2})});
  };
  EXPECT_FLOATS(unpooled({1, 3}), (Shape{1, 2, 3}), {0, 7, 0, 9, 0, 0});
  // In the output, 2 is not even in the second channel.
  EXPECT_FLOATS(unpooled({1, 2}), (Shape{1, 2, 3}), {0, 7, 0, 9, 0, 0});
  EXPECT_FLOATS(unpooled({5, 2}), (Shape{1, 2, 3}), {0, 0, 9, 0, 0, 7});
}

TEST(Kernels, TakeWhatOnlyTheSpecificationAllows) {
  EXPECT_FLOATS(run_node("Pad", {floats({2}, {1, 2}), longs({2}, {3, -3})}), {2}, {0, 0});
  const auto one = [](float value) { return floats({1}, {value}); };
  EXPECT_FLOATS(
      run_node("BatchNormalization", {floats({2}, {1, 5}), one(3), one(1), one(1), one(4)},
               {float_attribute("epsilon", 0)}),
      {2}, {1, 7});
  EXPECT_THAT(elements_of<int64_t>(run_node("Erf", {longs({3}, {-9, 1, 9})})),
              ElementsAre(-1, 0, 1));
}

TEST(Kernels, EinsumMultipliesAChainInAnOrderThatKeepsItSmall) {
  // As written, the first three would make a tensor of 10^12 elements.
  const Tensor ones = floats({100, 100}, std::vector<float>(10000, 0.01F));
  const Tensor y = run_node("Einsum", std::vector(6, ones),
                            {string_attribute("equation", "ab,cd,ef,bc,de,fg->ag")});
  EXPECT_TRUE(same_answer(y, ones));
}

TEST(Kernels, AnInverseTransformOfARampIsItsClosedForm) {
  std::vector<float> expected = {4.5, 0};
  for (int k = 1; k < 10; ++k) {
    expected.insert(expected.end(),
                    {-0.5F, k == 5 ? 0 : static_cast<float>(-0.5 / std::tan(M_PI * k / 10))});
  }
  const Tensor y = run_node("DFT", {floats({1, 10, 1}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9})},
                            {int_attribute("inverse", 1)});
  EXPECT_THAT(elements_of(y), testing::Pointwise(testing::FloatNear(1e-7F), expected));
}

}  // namespace
}  // namespace tenon::test
