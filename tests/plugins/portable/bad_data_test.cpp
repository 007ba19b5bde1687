// What only the data can get wrong is an error that names the node.
#include <cmath>

#include "portable.hpp"

namespace tenon::test {
namespace {

void expect_rejected(const std::string& op, const std::vector<Tensor>& inputs,
                     const std::string& cause, std::vector<Attribute> attributes = {}) {
  const std::string message = failure_of(try_node(op, inputs, std::move(attributes)));
  EXPECT_THAT(message, HasSubstr("node \"subject\" (" + op + "): " + cause));
  EXPECT_EQ(message.find("subject"), message.rfind("subject")) << message;
}

TEST(BadData, AnIndexOutOfRange) {
  const Tensor x = floats({1, 3}, {1, 2, 3});
  const Tensor image = floats({1, 1, 1, 1}, {1});
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN}) {
    const std::string cause = "index " + std::to_string(index) + " is out of range";
    const Tensor one = longs({1, 1}, {index});
    const Tensor pair = longs({1, 2}, {0, index});
    const Attribute axis = int_attribute("axis", 1);
    expect_rejected("Gather", {x, one}, cause + " for an axis of size 3", {axis});
    expect_rejected("GatherElements", {x, one}, cause, {axis});
    expect_rejected("GatherND", {x, pair}, cause);
    expect_rejected("ScatterElements", {x, one, floats({1, 1}, {0})}, cause, {axis});
    expect_rejected("ScatterND", {x, pair, floats({1}, {0})}, cause);
    expect_rejected("NegativeLogLikelihoodLoss", {x, longs({1}, {index})}, cause);
    expect_rejected("RoiAlign", {image, floats({1, 4}, {0, 0, 1, 1}), longs({1}, {index})}, cause);
    expect_rejected("MaxRoiPool", {image, floats({1, 5}, {static_cast<float>(index), 0, 0, 1, 1})},
                    "region 0 names an image outside the batch",
                    {ints_attribute("pooled_shape", {1, 1})});
    expect_rejected("MaxUnpool", {image, longs({1, 1, 1, 1}, {index})}, cause,
                    {ints_attribute("kernel_shape", {1, 3})});
    expect_rejected("TensorScatter", {x, floats({1, 1}, {0}), longs({1}, {index})}, "write index",
                    {axis});
  }
  expect_rejected("Gather", {floats({0}, {}), longs({}, {0})}, "index 0 is out of range");
  expect_rejected("Compress", {x, encoded<uint8_t>(DType::Bool, {4}, {0, 0, 0, 1})}, "index 3");
}

TEST(BadData, IntegerDivisionByZero) {
  const std::vector<Tensor> operands = {longs({2}, {4, 4}), longs({2}, {2, 0})};
  expect_rejected("Div", operands, "integer division by zero");
  expect_rejected("Mod", operands, "integer division by zero");
  expect_rejected("Pow", {longs({}, {0}), longs({}, {-1})}, "integer zero is raised to a negative");
}

TEST(BadData, ASequenceLongerThanItsTensor) {
  const Tensor x = floats({1, 1, 1}, {1});
  const std::string cause = "sequence length 2 is not from 0 to 1";
  expect_rejected("ReverseSequence", {x, longs({1}, {2})}, cause);
  expect_rejected("RNN", {x, x, x, {}, encoded<int32_t>(DType::Int32, {1}, {2})}, cause);
}

TEST(BadData, CoordinatesThatAreHugeOrNotNumbers) {
  const Tensor image = floats({1, 1, 2, 2}, {1, 2, 3, 4});
  const Tensor grid = floats({1, 1, 3, 2}, {NAN, 0, INFINITY, 0, -1e38, 1e38});
  EXPECT_THAT(elements_of(run_node("GridSample", {image, grid})), ElementsAre(0, 0, 0));
  for (const float edge : {1e30F, NAN}) {
    expect_rejected("RoiAlign", {image, floats({1, 4}, {0, 0, edge, edge}), longs({1}, {0})},
                    "a region of interest is too large or not a number");
  }
}

TEST(BadData, AnErrorOnAnotherThreadIsReportedAndTheModuleLivesOn) {
  constexpr int64_t kCount = 1 << 17;
  ModelBuilder model;
  const ValueId x = model.input("x", {kCount}, DType::Int64);
  model.output(model.node("Div", {x, x}));
  const Module module = Module::load(portable_host(2), model.program()).get();
  Longs elements(kCount, 5);
  elements.back() = 0;
  EXPECT_THAT(failure_of(module.run({{"x", longs({kCount}, elements)}})),
              HasSubstr("integer division by zero"));
  elements.back() = 5;
  EXPECT_EQ(elements_of<int64_t>(module.run({{"x", longs({kCount}, elements)}}).get()[0]),
            Longs(kCount, 1));
}

TEST(Declines, MovingPackedElementsWithTheReason) {
  const auto result = try_node("Transpose", {encoded<uint8_t>(DType::Int4, {2, 2}, {1, 2})});
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().code, ErrorCode::Unsupported);
  EXPECT_THAT(result.error().message, HasSubstr("elements are smaller than a byte"));
}

}  // namespace
}  // namespace tenon::test
