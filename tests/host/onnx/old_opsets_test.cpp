// Operators whose form or meaning has changed, each with the answer that its own version gives.
#include <cmath>

#include "host/onnx/protos.hpp"
#include "onnx/export.hpp"
#include "support/model_builder.hpp"

namespace tenon::test {
namespace {

Tensor counting_up(const Shape& shape) {
  Tensor tensor = Tensor::allocate(DType::Float32, shape).get();
  float next = 1;
  for (float& element : tensor.elements<float>()) element = next++;
  return tensor;
}

Tensor indices(Shape shape, const std::vector<int64_t>& values) {
  return Tensor::copy(std::move(shape), values).get();
}

/// One node. Its first input is given at run time, and the others are weights.
struct OldNode {
  std::string op;
  int64_t opset;
  std::vector<Tensor> inputs;
  std::vector<Attribute> attributes = {};

  Result<std::vector<Tensor>> run(size_t outputs = 1) const {
    ModelBuilder builder;
    std::vector<ValueId> ids = {
        builder.input("x", Shape(inputs[0].shape().size(), -1), inputs[0].dtype())};
    for (size_t i = 1; i < inputs.size(); ++i) ids.push_back(builder.constant(inputs[i]));
    for (const ValueId id : builder.node_with_outputs(outputs, op, ids, attributes))
      builder.output(id);
    return run_on_fallback(program_from(export_onnx(builder.graph(), opset)), {inputs[0]});
  }

  ::testing::AssertionResult gives(const std::vector<Tensor>& expected) const {
    const auto actual = run(expected.size());
    if (!actual) return ::testing::AssertionFailure() << op << ": " << actual.error().message;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (auto same = same_answer((*actual)[i], expected[i]); !same)
        return same << " in output " << i << " of " << op;
    }
    return ::testing::AssertionSuccess();
  }
  ::testing::AssertionResult gives(Shape shape, const Floats& values) const {
    return gives({floats(std::move(shape), values)});
  }
};

OldNode old(std::string op, int64_t opset, std::vector<Tensor> inputs,
            std::vector<Attribute> attributes = {}) {
  return {std::move(op), opset, std::move(inputs), std::move(attributes)};
}

TEST(OldOpsets, SoftmaxCoveredEveryAxisFromItsOwn) {
  const Tensor zeros = floats({1, 2, 2}, Floats(4));
  EXPECT_TRUE(old("Softmax", 12, {zeros}).gives({1, 2, 2}, Floats(4, 0.25)));
  EXPECT_TRUE(
      old("Softmax", 12, {zeros}, {int_attribute("axis", 2)}).gives({1, 2, 2}, Floats(4, 0.5)));
  EXPECT_TRUE(
      old("Softmax", 13, {zeros}, {int_attribute("axis", 1)}).gives({1, 2, 2}, Floats(4, 0.5)));
  EXPECT_TRUE(old("LogSoftmax", 7, {zeros}).gives({1, 2, 2}, Floats(4, std::log(0.25F))));
  EXPECT_TRUE(old("Hardmax", 11, {counting_up({1, 2, 2})}, {int_attribute("axis", -2)})
                  .gives({1, 2, 2}, {0, 0, 0, 1}));
  EXPECT_TRUE(old("Softmax", 11, {floats({2, 0, 3}, {})}).gives({2, 0, 3}, {}));
}

TEST(OldOpsets, AttributesThatBecameInputsAreMoved) {
  const Tensor x = counting_up({2, 2});
  const Attribute first_axis = ints_attribute("axes", {0});
  EXPECT_TRUE(old("Clip", 10, {x}, {float_attribute("min", 2), float_attribute("max", 3)})
                  .gives({2, 2}, {2, 2, 3, 3}));
  EXPECT_TRUE(old("Clip", 7, {x}, {float_attribute("max", 1.5)}).gives({2, 2}, {1, 1.5, 1.5, 1.5}));
  EXPECT_TRUE(
      old("Pad", 10, {x}, {ints_attribute("pads", {0, 1, 0, 0}), float_attribute("value", 9)})
          .gives({2, 3}, {9, 1, 2, 9, 3, 4}));
  EXPECT_TRUE(old("Slice", 9, {x},
                  {ints_attribute("starts", {-1}), ints_attribute("ends", {9}),
                   ints_attribute("axes", {1})})
                  .gives({2, 1}, {2, 4}));
  EXPECT_TRUE(old("Unsqueeze", 12, {x}, {ints_attribute("axes", {-1, 0})})
                  .gives({1, 2, 2, 1}, {1, 2, 3, 4}));
  EXPECT_TRUE(old("Squeeze", 12, {counting_up({1, 1})}, {first_axis}).gives({1}, {1}));
  EXPECT_TRUE(old("Squeeze", 12, {counting_up({1, 1})}).gives({}, {1}));
  EXPECT_TRUE(old("ReduceSum", 12, {x}, {first_axis}).gives({1, 2}, {4, 6}));
  EXPECT_TRUE(old("ReduceSum", 13, {x, indices({1}, {1})}).gives({2, 1}, {3, 7}));
  EXPECT_TRUE(
      old("ReduceMax", 17, {x}, {first_axis, int_attribute("keepdims", 0)}).gives({2}, {3, 4}));
  EXPECT_TRUE(old("ReduceProd", 17, {x}).gives({1, 1}, {24}));
  EXPECT_TRUE(old("TopK", 9, {x}, {int_attribute("k", 1)})
                  .gives({floats({2, 1}, {2, 4}), indices({2, 1}, {1, 1})}));
  EXPECT_TRUE(old("Split", 12, {counting_up({3})}, {ints_attribute("split", {1, 2})})
                  .gives({floats({1}, {1}), floats({2}, {2, 3})}));
  EXPECT_TRUE(old("Split", 17, {counting_up({2})}).gives({floats({1}, {1}), floats({1}, {2})}));
}

TEST(OldOpsets, AFloatAttributeTakesTheInputsType) {
  const auto clipped =
      old("Clip", 9, {Tensor::copy<double>({2}, {-3, 3}).get()}, {float_attribute("min", -1)})
          .run();
  EXPECT_THAT(elements_of<double>(clipped->at(0)), ElementsAre(-1, 3));
}

TEST(OldOpsets, DftRanAlongTheSecondAxis) {
  EXPECT_TRUE(old("DFT", 17, {counting_up({1, 2, 1, 1})}).gives({1, 2, 1, 2}, {3, 0, -1, 0}));
}

TEST(OldOpsets, ResizingWasAsymmetric) {
  const Tensor x = counting_up({1, 2});
  const Attribute linear = string_attribute("mode", "linear");
  EXPECT_TRUE(old("Upsample", 7, {x}, {floats_attribute("scales", {1, 2.5})})
                  .gives({1, 5}, {1, 1, 1, 2, 2}));
  EXPECT_TRUE(old("Upsample", 9, {x, floats({2}, {1, 2})}, {linear}).gives({1, 4}, {1, 1.5, 2, 2}));
  EXPECT_TRUE(old("Resize", 10, {x, floats({2}, {1, 2})}, {linear}).gives({1, 4}, {1, 1.5, 2, 2}));
  EXPECT_TRUE(old("Resize", 10, {counting_up({2, 4}), floats({2}, {1.5, 0.6F})})
                  .gives({3, 2}, {1, 3, 1, 3, 5, 7}));
}

TEST(OldOpsets, Resize11HasEmptyInputsAndAModeThatWasDropped) {
  const std::vector<Tensor> inputs = {counting_up({4}), floats({0}, {}), floats({0}, {}),
                                      indices({1}, {2})};
  const Attribute dropped =
      string_attribute("coordinate_transformation_mode", "tf_half_pixel_for_nn");
  EXPECT_TRUE(old("Resize", 11, inputs).gives({2}, {1, 3}));
  EXPECT_TRUE(old("Resize", 11, inputs, {dropped}).gives({2}, {2, 4}));
  EXPECT_TRUE(old("Resize", 11, inputs, {dropped, string_attribute("nearest_mode", "floor")})
                  .gives({2}, {2, 4}));
  EXPECT_THAT(
      failure_of(old("Resize", 11, inputs, {dropped, string_attribute("mode", "linear")}).run()),
      HasSubstr("tf_half_pixel_for_nn"));
}

TEST(OldOpsets, ImageOperatorsKeepTheirOldNamesAndDefaults) {
  const Tensor image = counting_up({1, 1, 2, 2});
  EXPECT_TRUE(old("GridSample", 16, {image, floats({1, 1, 1, 2}, {0, 0})},
                  {string_attribute("mode", "bilinear")})
                  .gives({1, 1, 1, 1}, {2.5}));
  const std::vector<Tensor> inputs = {image, floats({1, 4}, {0, 0, 1, 1}), indices({1}, {0})};
  EXPECT_TRUE(old("RoiAlign", 10, inputs).gives({1, 1, 1, 1}, {2.5}));
  EXPECT_TRUE(old("RoiAlign", 16, inputs).gives({1, 1, 1, 1}, {1}));
}

TEST(OldOpsets, GroupNormalizationScaledEachGroup) {
  EXPECT_TRUE(old("GroupNormalization", 18,
                  {counting_up({1, 4, 1}), floats({2}, {1, 10}), floats({2}, {0, 100})},
                  {int_attribute("num_groups", 2)})
                  .gives({1, 4, 1}, {-1, 1, 90, 110}));
}

TEST(OldOpsets, BatchNormalizationCouldHaveStatisticsForEachElement) {
  const Tensor ones = floats({1, 2}, {1, 1});
  EXPECT_TRUE(
      old("BatchNormalization", 7,
          {counting_up({2, 1, 2}), floats({1, 2}, {1, 10}), ones, floats({1, 2}, {1, 2}), ones},
          {int_attribute("spatial", 0)})
          .gives({2, 1, 2}, {1, 1, 3, 21}));
}

TEST(OldOpsets, BatchNormalizationTrainedWhenAskedForStatistics) {
  const auto single = [](float value) { return floats({1}, {value}); };
  EXPECT_TRUE(old("BatchNormalization", 9,
                  {floats({2, 1}, {0, 4}), single(1), single(0), single(0), single(2)},
                  {float_attribute("momentum", 0.5)})
                  .gives({floats({2, 1}, {-1, 1}), single(1), single(3), single(2), single(4)}));
}

TEST(OldOpsets, DropoutsMaskHadTheInputsType) {
  EXPECT_TRUE(old("Dropout", 7, {counting_up({2})}, {float_attribute("ratio", 0.9F)})
                  .gives({counting_up({2}), floats({2}, {1, 1})}));
}

TEST(OldOpsets, OneHotHadNoNegativeIndices) {
  const std::vector<Tensor> inputs = {indices({2}, {-1, 0}), indices({}, {2}), floats({2}, {0, 1})};
  EXPECT_TRUE(old("OneHot", 9, inputs).gives({2, 2}, {0, 0, 1, 0}));
  EXPECT_TRUE(old("OneHot", 11, inputs).gives({2, 2}, {0, 1, 1, 0}));
}

TEST(OldOpsets, ScatterIsScatterElements) {
  EXPECT_TRUE(old("Scatter", 9, {counting_up({3}), indices({1}, {1}), floats({1}, {9})})
                  .gives({3}, {1, 9, 3}));
}

TEST(OldOpsets, Scan8HadABatchAxisDirectionsAndLengths) {
  const std::string body =
      input("sum", {}) + input("item", {}) + node("Mul", {"item", "gain"}, {"scaled"}) +
      node("Add", {"sum", "scaled"}, {"next"}) + output("next") + output("next");
  const auto run = [&](const std::string& lengths, int64_t direction) {
    const std::string scan =
        node("Scan", {lengths, "start", "x"}, {"total", "sums"},
             attribute("body", text(AttributeField::Graph, body)) +
                 attribute("num_scan_inputs", number(AttributeField::Int, 1)) +
                 attribute("directions", number(AttributeField::Ints, direction)));
    const std::string graph = scan + input("lengths", {2}, DType::Int64) + input("start", {2}) +
                              input("x", {2, 3}) + input("gain", {}) + output("total") +
                              output("sums");
    return run_on_fallback(
               program_from(model(graph, 8)),
               {indices({2}, {3, 2}), floats({2}, {0, 100}), counting_up({2, 3}), floats({}, {2})})
        .get();
  };
  EXPECT_TRUE(same_answer(run("", 0)[0], floats({2}, {12, 130})));
  EXPECT_TRUE(same_answer(run("", 0)[1], floats({2, 3}, {2, 6, 12, 108, 118, 130})));
  EXPECT_TRUE(same_answer(run("lengths", 1)[1], floats({2, 3}, {6, 10, 12, 110, 118, 0})));
}

TEST(OldOpsets, BelowSevenOnlyUnchangedOperatorsRun) {
  const Tensor x = floats({1}, {-1});
  EXPECT_TRUE(old("Relu", 1, {x}, {ints_attribute("consumed_inputs", {0})}).gives({1}, {0}));
  EXPECT_THAT(failure_of(old("Add", 6, {x, x}).run()),
              HasSubstr("Add (as of opset 6; convert the model to opset 7 or later)"));
}

TEST(OldOpsets, AMissingAttributeIsNamed) {
  EXPECT_THAT(failure_of(old("Unsqueeze", 11, {counting_up({1})}).run()),
              HasSubstr("attribute \"axes\" is required"));
}

}  // namespace
}  // namespace tenon::test
