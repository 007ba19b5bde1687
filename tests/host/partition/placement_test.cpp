#include "partition_fixture.hpp"

namespace tenon::test {
namespace {

class Placing : public PartitionTest {
 protected:
  void add_chain() {
    const ValueId body = model.node("Relu", {x}, {}, "/body/relu");
    model.output(
        model.node("Tanh", {model.node("Neg", {body}, {}, "/head/neg")}, {}, "/head/tanh"));
  }

  void place(const std::string& nodes, const std::string& backend, const std::string& more = "") {
    configure(
        formatted(R"("models": {{"model": {{{} "place": [{{"nodes": "{}", "backend": "{}"}}]}}}})",
                  more, nodes, backend));
  }

  // Its parts are HardSigmoid and Mul.
  void add_hard_swish() { model.output(op("HardSwish", {x})); }
};

TEST_F(Placing, AnOperatorIsOfferedAsItsPartsBeforeTheNextBackendSeesIt) {
  add_hard_swish();
  EXPECT_EQ(regions("p 0 Mul", "p 0 HardSwish"), "portable[HardSigmoid] alpha[Mul]");
  EXPECT_EQ(stage.partition.given_node, (std::vector<NodeId>{0, 0}));
  EXPECT_EQ(reason_for("HardSwish"), "its part HardSigmoid: no pattern for HardSigmoid");
}

TEST_F(Placing, AnOperatorStaysWholeIfNoPartIsTaken) {
  add_hard_swish();
  EXPECT_EQ(regions("p 0 Relu", "p 0 HardSwish"), "beta[HardSwish]");
  EXPECT_EQ(reason_for("HardSwish"), "no pattern for HardSwish");
}

TEST_F(Placing, AnOperatorStaysWholeIfOnlyItsReshapesAreTaken) {
  const ValueId image = model.input("image", {1, 4, 2, 2});
  model.output(model.node("DepthToSpace", {image}, {int_attribute("blocksize", 2)}));
  EXPECT_EQ(regions("p 0 Reshape", "p 0 DepthToSpace"), "beta[DepthToSpace]");
  EXPECT_EQ(regions("p 0 Reshape|Transpose", "p 0 DepthToSpace"),
            "alpha[Reshape Transpose Reshape]");
}

TEST_F(Placing, AnOperatorStaysWholeIfNobodyWouldTakeItsOtherParts) {
  add_hard_swish();
  options.fallback = false;
  EXPECT_EQ(regions("p 0 Mul", "p 0 HardSwish"), "beta[HardSwish]");
}

TEST_F(Placing, NodesThatNobodyTakesAreListedInOneError) {
  add_chain();
  options.fallback = false;
  options.set.emplace_back("alpha.decline=Tanh");
  const Result<Method> loaded = load("p 0 Neg|Tanh");
  ASSERT_FALSE(loaded);
  EXPECT_EQ(loaded.error().code, ErrorCode::Unsupported);
  EXPECT_THAT(loaded.error().message,
              HasSubstr("\"/body/relu\" (Relu): left by alpha (no pattern"));
  EXPECT_THAT(loaded.error().message, HasSubstr("(Tanh): left by alpha (alpha.p: told to decline"));
}

TEST_F(Placing, ARuleMovesItsNodesAndIsTheOthersReason) {
  add_chain();
  place("/head/*", "portable");
  EXPECT_EQ(regions("p 0 Relu|Neg|Tanh"), "alpha[Relu] portable[Neg Tanh]");
  EXPECT_THAT(reason_for("Neg"), ::testing::ContainsRegex("deploy.json:.* places it on portable"));
  EXPECT_THAT(log.text, ::testing::Not(HasSubstr("place")));
}

TEST_F(Placing, WhatARulesBackendDeclinesGoesToTheFirstThatTakesItWithAWarning) {
  add_chain();
  place("/head/*", "beta");
  EXPECT_EQ(regions("p 0 Relu|Neg|Tanh", "p 0 Tanh"), "alpha[Relu Neg] beta[Tanh]");
  EXPECT_THAT(log.text, HasSubstr("node \"/head/neg\" (Neg) on \"beta\": no pattern for Neg"));
}

TEST_F(Placing, ARuleThatCannotBeFollowedIsAnErrorUnderUse) {
  add_chain();
  place("/head/*", "beta", R"("use": ["alpha", "beta"],)");
  EXPECT_THAT(failure_of(load("p 0 Relu|Neg|Tanh", "p 0 Tanh")), HasSubstr("no pattern for Neg"));
  place("/head/*", "gamma", R"("use": ["alpha"],)");
  EXPECT_THAT(failure_of(load("p 0 Relu|Neg|Tanh")), HasSubstr("gamma"));
}

TEST_F(Placing, ARuleForAnAbsentBackendOrForNoNodeEarnsAWarning) {
  add_chain();
  place("/tail/*", "gamma");
  EXPECT_EQ(regions("p 0 Relu|Neg|Tanh"), "alpha[Relu Neg Tanh]");
  EXPECT_THAT(log.text, HasSubstr("\"/tail/*\" matches no node"));
  EXPECT_THAT(log.text, HasSubstr("cannot place \"/tail/*\" on \"gamma\""));
}

TEST_F(Placing, ExcludedNodesGoToTheNextBackend) {
  add_chain();
  regions("p 0 Relu|Neg|Tanh", "p 0 Neg");
  stage.partition =
      partition_again(stage.given, {.excluded = {{1, 0, "init failed"}}, .want_reasons = true});
  EXPECT_EQ(text_of(stage.partition), "alpha[Relu] beta[Neg] alpha[Tanh]");
  EXPECT_EQ(reason_for("Neg"), "init failed");
  EXPECT_EQ(text_of(partition_again(stage.given, {.excluded = {{kNone, 0, "lost"}}})),
            "portable[Relu] beta[Neg] portable[Tanh]");
}

TEST_F(Placing, StoredBackendsWinOverOrderAndRules) {
  add_chain();
  place("*", "portable");
  regions("p 0 Relu|Neg|Tanh", "p 0 Neg");
  EXPECT_EQ(text_of(partition_again(stage.given, {.stored = {kNone, 1, 1}})),
            "alpha[Relu] beta[Neg] alpha[Tanh]");
}

}  // namespace
}  // namespace tenon::test
