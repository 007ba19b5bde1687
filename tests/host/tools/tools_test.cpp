#include <cmath>

#include "base/answers.hpp"
#include "base/elements.hpp"
#include "graph/ops/table.hpp"
#include "support/results.hpp"
#include "tools/check/sketch.hpp"
#include "tools/inputs.hpp"

namespace tenon::test {
namespace {

template <class T>
Tensor list_of(const std::vector<T>& elements, DType dtype = dtype_of<T>) {
  const auto count = static_cast<int64_t>(elements.size() * sizeof(T) * 8 / dtype_bits(dtype));
  return Tensor::copy(dtype, {count}, elements.data(), elements.size() * sizeof(T)).get();
}

std::string verdict_on(const std::vector<float>& actual, const std::vector<float>& expected,
                       const Tolerance& tolerance) {
  return departure(list_of(actual), list_of(expected), tolerance).value_or("same");
}

TEST(Elements, SmallFloatsDecodeAsTheirFormatsSay) {
  const auto decoded = [](DType dtype, uint16_t code) {
    return element_at(list_of<uint16_t>({code}, dtype), 0);
  };
  EXPECT_EQ(decoded(DType::Float16, 0xFBFF), -65504);
  EXPECT_EQ(decoded(DType::Float16, 0x0001), 0x1p-24);
  EXPECT_EQ(decoded(DType::BFloat16, 0x3FC0), 1.5);
  EXPECT_EQ(decoded(DType::Float8E4M3FN, 0x7E), 448);
  EXPECT_EQ(decoded(DType::Float8E4M3FNUZ, 0x7F), 240);
  EXPECT_EQ(decoded(DType::Float8E5M2, 0x7C), HUGE_VAL);
  EXPECT_EQ(decoded(DType::Float8E5M2FNUZ, 0x7F), 57344);
  EXPECT_EQ(decoded(DType::Float8E8M0, 0x00), 0x1p-127);
  EXPECT_EQ(decoded(DType::Float4E2M1, 0x0F), -6);
  EXPECT_TRUE(std::isnan(decoded(DType::Float8E4M3FN, 0xFF)));
  EXPECT_TRUE(std::isnan(decoded(DType::Float8E5M2FNUZ, 0x80)));
}

TEST(Elements, SettingOneLeavesItsPackedNeighboursAlone) {
  for (const DType dtype :
       {DType::Int2, DType::Int4, DType::Float4E2M1, DType::Float16, DType::Int64}) {
    Tensor tensor = list_of<uint64_t>({0, 0, 0}, dtype);
    set_element(tensor, 0, 1);
    set_element(tensor, 1, -2);
    EXPECT_EQ(element_text(tensor, 0) + element_text(tensor, 1) + element_text(tensor, 2), "1-20");
  }
}

TEST(Answers, OnnxsRuleIsForEachElementAndTenonsForTheLargest) {
  EXPECT_EQ(verdict_on({1000.5F, 1}, {1000, 1}, {}), "same");
  EXPECT_EQ(verdict_on({1000, 1.05F}, {1000, 1}, {}),
            "1 of 2 elements out of tolerance; the worst, at [1], is 1.05 and should be 1");
  EXPECT_EQ(verdict_on({1000, 1.05F}, {1000, 1}, Tolerance::same_answer()), "same");
  EXPECT_NE(verdict_on({1000.5F, 1}, {1000, 1}, Tolerance::same_answer()), "same");
  EXPECT_EQ(verdict_on({1000.5F, 1}, {1000, 1}, Tolerance::same_answer(1e-3)), "same");
}

TEST(Answers, NansAndInfinitiesMustBeInTheSamePlaces) {
  for (const Tolerance& rule : {Tolerance(), Tolerance::same_answer()}) {
    EXPECT_EQ(verdict_on({-NAN, INFINITY, 1}, {NAN, INFINITY, 1}, rule), "same");
    EXPECT_NE(verdict_on({NAN}, {1}, rule), "same");
    EXPECT_NE(verdict_on({1}, {NAN}, rule), "same");
    EXPECT_NE(verdict_on({1}, {INFINITY}, rule), "same");
    EXPECT_NE(verdict_on({INFINITY, 2}, {INFINITY, 1}, rule), "same");
  }
}

TEST(Answers, IntegersTypesAndShapesMustBeEqual) {
  EXPECT_TRUE(departure(list_of<int64_t>({INT64_MAX}), list_of<int64_t>({INT64_MAX - 1}), {}));
  EXPECT_TRUE(
      departure(list_of<int32_t>({100001}), list_of<int32_t>({100000}), Tolerance::same_answer()));
  EXPECT_EQ(departure(list_of<float>({1}), list_of<double>({1, 2}), {}),
            "it is float32 [1], and float64 [2] was expected");
}

MethodMeta encoder_meta() {
  const std::vector<Dimension> dims = {{-1, "batch"}, {-1, "length"}};
  return {"forward",
          {{"ids", DType::Int64, dims}, {"a=b", DType::Float32, {{{-1, "length"}, {-1}, {4}}}}},
          {},
          {}};
}

TEST(Inputs, ANamedDimensionFollowsTheShapeThatWasGiven) {
  const auto inputs =
      gather_inputs(encoder_meta(), {.shapes = {"ids=2x9"}, .random = true}, Logger()).get();
  EXPECT_EQ(inputs[1].shape(), (Shape{9, 1, 4}));
  EXPECT_THAT(elements_of<int64_t>(inputs[0]),
              ::testing::AllOf(::testing::Not(::testing::IsEmpty()),
                               ::testing::Each(::testing::AnyOf(0, 1))));
  EXPECT_THAT(elements_of<int64_t>(inputs[0]), ::testing::IsSupersetOf({0, 1}));
}

TEST(Inputs, AShapeFlagIsHeldToItsFormAndToTheModel) {
  const auto fault = [](const char* text) {
    return failure_of(parse_shape_flag(encoder_meta(), text));
  };
  EXPECT_EQ(fault("a=b=3x2x4"), "no error");
  for (const char* text : {"ids=1x", "ids=1,2", "ids=-1x2", "ids=1x99999999999999999999"}) {
    EXPECT_THAT(fault(text), HasSubstr("expected whole numbers joined by x"));
  }
  EXPECT_THAT(fault("ids=3"), HasSubstr("input \"ids\" expects int64 [batch, length]"));
  EXPECT_THAT(fault("id=1x2"), HasSubstr("did you mean \"ids\"?"));
}

// So that a new operator cannot make plugin check fail a vendor's pattern for want of a recipe.
TEST(CaseGenerator, DrawsEveryOperatorThatABackendCanBeOffered) {
  std::mt19937 random(1);
  for (const ops::Operator& op : ops::operator_table()) {
    const std::string name =
        std::string(op.domain) + (op.domain.empty() ? "" : "::") + std::string(op.name);
    if (op.infer == nullptr || name == "Shape" || name == "Size") continue;
    const Pattern pattern = parse_pattern({"p", name}).get();
    if (!check::foreign_operators(pattern).empty()) continue;
    std::string fault;
    for (int attempt = 0; attempt < 50 && fault != "no error"; ++attempt) {
      fault = failure_of(check::draw(pattern, DType::Float32, random));
    }
    EXPECT_EQ(fault, "no error") << name;
  }
}

TEST(CaseGenerator, DrawsFusedPatternsWithAllOfTheirNodes) {
  const std::pair<const char*, size_t> patterns[] = {
      {"Relu?(Add?{Conv(x, const w, const b?), Conv})", 4},
      {"MatMul(Softmax(Add?(Div(MatMul(q, Transpose(k)), const s), mask)), v)", 6},
      {"Mul{Sigmoid(c), c=BatchNormalization(Conv)}", 4},
      {"QuantizeLinear(Gemm(DequantizeLinear, DequantizeLinear(const w), DequantizeLinear))", 5},
  };
  std::mt19937 random(1);
  for (const auto& [expression, nodes] : patterns) {
    const Pattern pattern = parse_pattern({"p", expression}).get();
    int whole = 0;
    for (int attempt = 0; attempt < 1000 && whole < 5; ++attempt) {
      const auto drawing = check::draw(pattern, DType::Float32, random);
      whole += drawing && drawing->graph.nodes.size() == nodes ? 1 : 0;
    }
    EXPECT_EQ(whole, 5) << expression;
  }
}

}  // namespace
}  // namespace tenon::test
