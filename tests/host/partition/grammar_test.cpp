#include "partition/pattern.hpp"
#include "partition_fixture.hpp"

namespace tenon::test {
namespace {

std::string fault_of(const std::string& expression) {
  return failure_of(parse_pattern({"p", expression}));
}

bool pattern_fits(const std::string& expression, const Node& node) {
  return parse_pattern({"p", expression})->terms[0].operators[0].matches(node);
}

TEST(Grammar, AcceptsEveryForm) {
  for (const char* expression :
       {"Relu", " Relu | Tanh ( x ) ", "Relu?(Add?{conv=Conv(x, const w, const b?), residual})",
        "com.acme-labs::fused_op@2(_, const _, x?)", "ai.onnx::Relu@27", "Mul(s=Sub, Tanh(s))"}) {
    EXPECT_EQ(fault_of(expression), "no error") << expression;
  }
}

TEST(Grammar, FaultsNameTheColumn) {
  EXPECT_EQ(fault_of(""), "column 1: expected a name, found the end");
  EXPECT_EQ(fault_of("Relu(x"), "column 7: expected \",\" or \")\", found the end");
  EXPECT_EQ(fault_of("Add{x, y)"), "column 9: expected \",\" or \"}\", found \")\"");
  EXPECT_EQ(fault_of("Relu(x) y"), "column 9: expected the end of the pattern, found \"y\"");
  EXPECT_EQ(fault_of("Relu(Add{x})"), "column 6: braces hold two terms");
  EXPECT_EQ(fault_of("a::B@"), "column 6: expected a version, found the end");
  EXPECT_THAT(fault_of("x"), HasSubstr("column 1: a pattern starts with an operator"));
  EXPECT_THAT(fault_of("Relu(conv(x))"), HasSubstr("column 6: \"conv\" is an operand"));
  EXPECT_THAT(fault_of("Add(Relu?, y)"),
              HasSubstr("column 5: an optional node needs a first term"));
  EXPECT_THAT(fault_of("Add(a=Relu, a=Neg)"), HasSubstr("column 13: \"a\" names two nodes"));
  EXPECT_THAT(fault_of("Conv@11"), HasSubstr("column 6: ONNX's operators always arrive"));
}

TEST(Grammar, BoundsDepthAndTheNumberOfForms) {
  const auto nested = [](std::string_view opening, size_t depth) {
    std::string text;
    for (size_t i = 0; i < depth; ++i) text += opening;
    return text + "x" + std::string(depth, ')');
  };
  EXPECT_THAT(fault_of(nested("Relu(", 100000)), HasSubstr("at most 256 terms"));
  EXPECT_THAT(fault_of(nested("Relu?(", 40)), HasSubstr("more than 4096 forms"));
}

TEST(Grammar, AChangedOperatorFitsOnlyPatternsThatNameItsVersion) {
  const Node later = {.op = "Relu", .version = kOpset + 1};
  EXPECT_FALSE(pattern_fits("Relu", later));
  EXPECT_TRUE(pattern_fits("Relu@28", later));
  const Node own = {.op = "Relu", .domain = "acme", .version = 2};
  EXPECT_FALSE(pattern_fits("Relu", own));
  EXPECT_FALSE(pattern_fits("acme::Relu@1", own));
  EXPECT_TRUE(pattern_fits("acme::Relu", own));
}

TEST(Grammar, AWildcardFitsEveryOperatorOfItsDomain) {
  const Node own = {.op = "Relu", .domain = "acme"};
  EXPECT_TRUE(pattern_fits("*", {.op = "Relu"}));
  EXPECT_FALSE(pattern_fits("*", own));
  EXPECT_TRUE(pattern_fits("acme::*", own));
  EXPECT_FALSE(pattern_fits("other::*", own));
  EXPECT_TRUE(pattern_fits("*::*", own));
  EXPECT_FALSE(pattern_fits("*::*", {.op = "Relu"}));
  EXPECT_FALSE(pattern_fits("*::*", {.op = "LayerNormalization", .domain = "tenon"}));
  for (const char* expression : {"Relu(*)", "*(x)", "*::Relu", "*|Relu"}) {
    EXPECT_THAT(fault_of(expression), HasSubstr("a wildcard is a whole pattern")) << expression;
  }
}

using Wildcard = PartitionTest;

TEST_F(Wildcard, TakesWhatNamedPatternsLeaveInEitherOrder) {
  model.output(op("Neg", {op("Relu", {op("Abs", {x})})}));
  EXPECT_EQ(regions("any 0 *; pair 0 Relu(Abs)"), "alpha[Abs+Relu Neg]");
  EXPECT_EQ(regions("pair 0 Neg(Tanh); any 0 *"), "alpha[Abs Relu Neg]");
}

using BadPattern = PartitionTest;

TEST_F(BadPattern, IsAnErrorForARequiredBackend) {
  model.output(op("Relu", {x}));
  EXPECT_THAT(failure_of(load("good 0 Relu; broken 0 Add(x,")),
              HasSubstr("backend \"alpha\", pattern \"broken\", column 7: expected a name"));
}

TEST_F(BadPattern, SkipsAPreferredBackendWithAWarning) {
  model.output(op("Relu", {x}));
  configure(R"("threads": 1)");
  EXPECT_EQ(regions("good 0 Relu; broken 0 Add(x,", "p 0 Relu"), "beta[Relu]");
  EXPECT_THAT(log.text, HasSubstr("alpha 1.0.0 skipped: backend \"alpha\", pattern \"broken\""));
}

}  // namespace
}  // namespace tenon::test
