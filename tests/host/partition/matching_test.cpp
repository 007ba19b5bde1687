#include "partition_fixture.hpp"

namespace tenon::test {
namespace {

class Matching : public PartitionTest {
 protected:
  std::string captures() const {
    std::vector<std::string> texts;
    const Graph& graph = stage.partition.graph;
    for (const Capture& capture : first_match().captures) {
      texts.push_back(
          capture.name + '=' +
          (capture.node == kNone ? graph.value(capture.value).name : graph.node(capture.node).op));
    }
    std::ranges::sort(texts);
    return join(texts, " ");
  }
};

TEST_F(Matching, OptionalPartsAreTakenWhenPresentAndNotCapturedWhenAbsent) {
  model.output(op("Relu", {op("Mul", {x, y})}));
  EXPECT_EQ(regions("p 0 act=Relu?(sum=Add?{mul=Mul(a, b, c?), rest})"), "alpha[Mul+Relu]");
  EXPECT_EQ(captures(), "a=x act=Relu b=y mul=Mul");
}

TEST_F(Matching, BracesMatchEitherOrderAndParenthesesOne) {
  model.output(op("Add", {y, op("Neg", {x})}));
  EXPECT_EQ(regions("p 0 Add(Neg(a), b)", "p 0 Add{Neg(a), b}"), "beta[Neg+Add]");
  EXPECT_EQ(captures(), "a=x b=y");
  EXPECT_EQ(reason_for("Add"),
            "alpha.p needs input 0 of Add to come from Neg, but it is an input of the graph");
}

TEST_F(Matching, AnOperatorInBetweenIsNamedOnBothSides) {
  model.output(op("Relu", {op("Tanh", {op("Abs", {op("Mul", {x, y})})})}));
  regions("p 0 Relu(Mul)");
  const char* why =
      "alpha.p needs input 0 of Relu to come from Mul, but Abs and Tanh lie in between";
  EXPECT_EQ(reason_for("Relu"), why);
  EXPECT_EQ(reason_for("Mul"), why);
  EXPECT_EQ(reason_for("Abs"), "no pattern for Abs");
}

TEST_F(Matching, AnInnerNodeIsToldWhatShouldFollowIt) {
  model.output(op("Tanh", {op("Neg", {op("Mul", {x, y})})})).output(op("Sub", {x, y}));
  regions("p 0 Relu(Abs?(Neg(Mul))); q 0 Relu(Sub)");
  EXPECT_EQ(reason_for("Mul"),
            "alpha.p needs Neg to be followed by Relu, but it is followed by Tanh");
  EXPECT_EQ(reason_for("Sub"),
            "alpha.q needs Sub to be followed by Relu, but its result leaves the graph");
}

TEST_F(Matching, EveryNodeOfANearMissIsToldWhichOperandIsNotConstant) {
  model.output(op("Relu", {op("Mul", {op("Neg", {x}), y})}));
  regions("far 0 Relu(Tanh); p 0 Relu(Mul(Neg, const w))");
  for (const char* name : {"Relu", "Mul", "Neg"}) {
    EXPECT_EQ(reason_for(name), "alpha.p needs \"y\" to be a constant") << name;
  }
}

TEST_F(Matching, TheOtherReaderOfAnInnerValueIsNamed) {
  const ValueId product = op("Mul", {x, y});
  model.output(op("Relu", {product})).output(model.node("Abs", {product}, {}, "spy"));
  regions("p 0 Relu(Mul)");
  EXPECT_THAT(reason_for("Relu"), ::testing::EndsWith(R"(outside the match, by node "spy" (Abs))"));
}

TEST_F(Matching, TheNearestMissIsTheOneTold) {
  model.output(op("Relu", {op("Mul", {x, op("Tanh", {y})})}));
  regions("far 0 Relu(Sub); p 0 Relu(Mul(a, Tanh(a))); q 0 Relu(Abs)");
  EXPECT_EQ(reason_for("Relu"),
            R"(alpha.p needs its "a" to be one value, but it is both "x" and "y")");
}

TEST_F(Matching, AnOmittedInputAndANodeOfAnotherMatchAreNamed) {
  model.output(op("Clip", {x})).output(op("Relu", {model.node("Neg", {y}, {}, "n")}));
  regions("clip 0 Clip(a, low); first 9 Neg; p 0 Relu(Neg)");
  EXPECT_EQ(reason_for("Clip"), "alpha.clip needs input 1 of Clip, but it is omitted");
  EXPECT_EQ(reason_for("Relu"),
            R"(alpha.p also needs node "n" (Neg), which goes to another match or backend)");
}

TEST_F(Matching, ANameUsedTwiceIsOneValue) {
  model.output(op("Mul", {x, op("Tanh", {x})})).output(op("Mul", {x, op("Tanh", {y})}));
  EXPECT_EQ(regions("p 0 Mul{a, Tanh(a)}"), "alpha[Tanh+Mul] portable[Tanh Mul]");
}

TEST_F(Matching, ANamedNodeMayBeReadTwiceInsideTheMatch) {
  const ValueId inner = op("Sub", {x, y});
  model.output(op("Mul", {op("Tanh", {inner}), inner}));
  EXPECT_EQ(regions("p 0 Mul(Tanh(s), s=Sub)"), "alpha[Sub+Tanh+Mul]");
  EXPECT_EQ(captures(), "s=Sub");
}

TEST_F(Matching, AnOperandIsNeverAnInnerValue) {
  const ValueId inner = op("Neg", {x});
  model.output(op("Add", {inner, inner}));
  EXPECT_EQ(regions("p 0 Add{Neg, other}"), "portable[Neg Add]");
}

TEST_F(Matching, ConstOperandsNeedConstants) {
  model.output(op("Sub", {op("Mul", {x, model.weights({2, 3})}), y}));
  EXPECT_EQ(regions("p 0 Mul|Sub(_, const w)"), "alpha[Mul] portable[Sub]");
  EXPECT_EQ(reason_for("Sub"), "alpha.p needs \"y\" to be a constant");
}

TEST_F(Matching, TypesAreThoseOfTheInnermostOperatorsFirstInput) {
  const auto cast = [&](ValueId value, DType to) {
    return model.node("Cast", {value}, {int_attribute("to", static_cast<int64_t>(to))});
  };
  model.output(op("Abs", {cast(op("Neg", {cast(x, DType::Int32)}), DType::Float32)}));
  EXPECT_EQ(regions("p 0 Abs(Cast(Neg))"), "portable[Cast Neg Cast Abs]");
  EXPECT_EQ(reason_for("Abs"), "alpha.p takes float32, not int32");
}

TEST_F(Matching, AValueUsedOutsideIsNotFusedAway) {
  const ValueId product = op("Mul", {x, y});
  model.output(op("Sub", {op("Relu", {product}), product}));
  EXPECT_EQ(regions("p 0 Relu?(Mul)"), "alpha[Mul] portable[Relu Sub]");
  EXPECT_THAT(reason_for("Relu"), HasSubstr("which is needed outside the match"));
}

TEST_F(Matching, AnOutputOfTheGraphIsNotFusedAway) {
  const ValueId product = op("Mul", {x, y});
  model.output(op("Relu", {product})).output(product);
  EXPECT_EQ(regions("p 0 Relu(Mul)"), "portable[Mul Relu]");
}

TEST_F(Matching, ConstantsAreSharedFreely) {
  const ValueId weights = model.weights({2, 3});
  model.output(op("Relu", {op("Mul", {op("Tanh", {op("Mul", {x, weights})}), weights})}));
  EXPECT_EQ(regions("p 0 Relu|Tanh(Mul(a, const w))"), "alpha[Mul+Tanh Mul+Relu]");
}

TEST_F(Matching, HigherPriorityWinsThenTheLargerMatch) {
  model.output(op("Relu", {op("Tanh", {op("Neg", {x})})}));
  const std::string singles = "one 0 Neg|Tanh|Relu; all 0 Relu(Tanh(Neg));";
  EXPECT_EQ(regions(singles + "pair 0 Relu(Tanh)"), "alpha[Neg+Tanh+Relu]");
  EXPECT_EQ(regions(singles + "pair 1 Relu(Tanh)"), "alpha[Neg Tanh+Relu]");
}

TEST_F(Matching, SmallerFormsAreTriedWhenCheckDeclines) {
  model.output(op("Relu", {op("Add", {op("Mul", {x, y}), y})}));
  options.set.emplace_back("alpha.decline=Relu");
  EXPECT_EQ(regions("p 0 Relu?(Add?{Mul, c})"), "alpha[Mul+Add] portable[Relu]");
  EXPECT_EQ(reason_for("Relu"), "alpha.p: told to decline Relu");
}

TEST_F(Matching, AnEarlierBackendComesBeforeALaterOnesLargerMatch) {
  model.output(op("Relu", {op("Mul", {x, y})}));
  EXPECT_EQ(regions("p 0 Relu", "p 9 Relu?(Mul)"), "beta[Mul] alpha[Relu]");
  EXPECT_EQ(reason_for("Mul"), "no pattern for Mul");
}

}  // namespace
}  // namespace tenon::test
