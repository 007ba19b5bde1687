#include "echo_host.hpp"

namespace tenon::test {
namespace {

using Failures = EchoHost;

class FailingCall : public EchoHost, public ::testing::WithParamInterface<std::string> {};

TEST_P(FailingCall, LeavesTheNodesToTheFallbackAndReleasesAll) {
  {
    const Module module =
        Module::load(open(), relu(), echo_options({{"fail", GetParam()}, {"gain", 9}})).get();
    EXPECT_THAT(answer(module), ElementsAre(0, 2));
  }
  if (GetParam() != "check") {
    EXPECT_THAT(log.text, HasSubstr(GetParam() + " was told to fail"));
  }
  EXPECT_EQ(logged("echo: open d"), logged("echo: close"));
  EXPECT_EQ(logged("echo: destroy"), 0U);
}

INSTANTIATE_TEST_SUITE_P(Each, FailingCall,
                         ::testing::Values("open", "describe", "patterns", "check", "init"),
                         [](const auto& call) { return call.param; });

TEST_F(Failures, OfInitAreAnErrorUnderUse) {
  const auto module =
      Module::load(open("{}", {.use = {"echo"}}), relu(), echo_options({{"fail", "init"}}));
  EXPECT_EQ(failure_of(module),
            R"(echo, region 0, node "relu" (Relu): init failed: exception: init was told to fail)");
}

TEST_F(Failures, OfInitCostOnlyThatRegion) {
  ModelBuilder model;
  const ValueId first = model.node("Relu", {model.input("x", {2})});
  const ValueId wider = model.node("Concat", {first, first}, {int_attribute("axis", 0)});
  model.output(model.node("Relu", {wider}, {}, "second"));
  const Module module =
      Module::load(open(), model.program(), echo_options({{"fail_node", "second"}, {"gain", 3}}))
          .get();
  EXPECT_THAT(answer(module), ElementsAre(0, 6, 0, 6));
  EXPECT_THAT(log.text, HasSubstr("this node was told to fail; its nodes go to the next backend"));
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST_F(Failures, WithNoFallbackGiveTheCauseAndTheNodes) {
  const Host host = open("{}", {.prefer = {"echo"}, .fallback = false});
  ModelBuilder model;
  model.output(model.node("Relu", {model.input("x", {2}, DType::Int32)}, {}, "whole numbers"));
  EXPECT_THAT(failure_of(Module::load(host, model.program())), HasSubstr("whole numbers"));
}

TEST_F(Failures, OfARunNameTheBackendAndTheRegion) {
  {
    const Module module = Module::load(open(), relu(), echo_options({{"fail", "execute"}})).get();
    EXPECT_EQ(failure_of(module.run(floats({1, 2}))),
              R"(echo, region 0, node "relu" (Relu): exception: execute was told to fail)");
  }
  EXPECT_EQ(logged("echo: destroy"), 1U);
}

TEST_F(Failures, ALostDeviceCostsNoRun) {
  const Module module = Module::load(open(), relu(), echo_options({{"fail", "device"}})).get();
  EXPECT_THAT(answer(module), ElementsAre(0, 2));
  EXPECT_THAT(answer(module), ElementsAre(0, 2));
  EXPECT_EQ(logged("the card fell out; running again without this backend"), 1U);
}

TEST_F(Failures, ALostDeviceIsAnErrorUnderUse) {
  const Module module =
      Module::load(open("{}", {.use = {"echo"}}), relu(), echo_options({{"fail", "device"}})).get();
  EXPECT_EQ(module.run(floats({1, 2})).error().code, ErrorCode::BackendLost);
}

}  // namespace
}  // namespace tenon::test
