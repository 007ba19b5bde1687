#include <tenon/compile.hpp>
#include <thread>

#include "echo_host.hpp"

namespace tenon::test {
namespace {

using Options = EchoHost;

TEST(OptionsMap, IsFilledQueriedAndEnumerated) {
  LoadBackendOptionsMap map;
  map.set("b", "text", "abc");
  map.set("a", "count", 1);
  map.set("a", "count", 2);
  map.set("a", "ratio", 0.5);
  map.set("a", "flag", true);
  EXPECT_EQ(*map.get("a", "count"), OptionValue(int64_t{2}));
  EXPECT_EQ(*map.get("b", "text"), OptionValue(std::string("abc")));
  EXPECT_EQ(map.get("b", "count"), nullptr);
  std::vector<std::string> keys;
  for (const auto& [id, options] : map) {
    for (const auto& [key, value] : options) keys.push_back(id + key);
  }
  EXPECT_THAT(keys, ElementsAre("acount", "aflag", "aratio", "btext"));
}

TEST(OptionsMap, HasNoFixedCapacity) {
  LoadBackendOptionsMap map;
  const std::string stem(300, 'k');
  for (int i = 0; i < 1000; ++i) map.set(std::to_string(i % 100), stem + std::to_string(i), i);
  EXPECT_EQ(map.size(), 100U);
  EXPECT_EQ(*map.get("99", stem + "999"), OptionValue(int64_t{999}));
}

TEST_F(Options, FromTheConfigFileArriveInTheInitContext) {
  const Host host =
      open(R"({"backends": {"echo": {"options": {"flag": true, "mode": "exact", "device": 3}}}})");
  ASSERT_OK(Module::load(host, relu()));
  EXPECT_THAT(
      log.text,
      HasSubstr("echo: init model/forward on device 3: device=3 flag=true gain=1 mode=exact "
                "ratio=0.5; compiled with mode=exact; NotFound; InvalidArgument; typed 1 3 0.5 "
                "exact"));
}

TEST_F(Options, OnlyTheOpenStageReachesOpen) {
  ASSERT_OK(Module::load(open(), relu(), echo_options({{"device", 2}, {"flag", true}})));
  EXPECT_THAT(log.text, HasSubstr("echo: open device=2\n"));
}

TEST_F(Options, TheCallersOverrideTheConfigFiles) {
  const Host host = open(
      R"({"models": {"model": {"backends": {"echo": {"options": {"ratio": 2, "label": "file"}}}}}})");
  ASSERT_OK(Module::load(host, relu(), echo_options({{"ratio", 3}})));
  EXPECT_THAT(log.text, HasSubstr("label=file mode=fast ratio=3;"));
}

TEST_F(Options, ReachTheirOwnBackendOnlyAndAPluginInC) {
  ModelBuilder model;
  model.output(model.node("Neg", {model.node("Relu", {model.input("x", {2})})}));
  LoadBackendOptionsMap options;
  options.set("echo_c", "label", "for C");
  options.set("echo_c", "count", 7);
  const Host host = open();
  host.start_trace();
  const Module module = Module::load(host, model.program(), options, {.name = "named"}).get();
  EXPECT_THAT(
      log.text,
      HasSubstr(
          "echo_c: init named/forward: 2 options, count=7 of stage 2, label=for C; codes 3 2"));
  EXPECT_EQ(logged("for C"), 1U);
  EXPECT_THAT(host.stop_trace(), HasSubstr(R"("name":"from C","cat":"echo_c")"));
  EXPECT_THAT(answer(module), ElementsAre(0, -2));
}

TEST_F(Options, AreCopiedAndNeverCutShort) {
  const std::string label = std::string(100'000, 'x') + "end";
  auto options = std::make_unique<LoadBackendOptionsMap>(echo_options({{"label", label}}));
  const Module module = Module::load(open(), relu({-1}), *options).get();
  options.reset();
  answer(module);
  EXPECT_THAT(log.text, HasSubstr("label=" + label + " "));
}

TEST_F(Options, ABadOneFailsTheLoadAndChangesNothing) {
  const Host host = open();
  const Module module = Module::load(host, relu(), echo_options({{"gain", 2}})).get();
  EXPECT_THAT(
      failure_of(module.load_method("forward", echo_options({{"gain", 5}, {"flga", true}}))),
      HasSubstr(R"(has no option "flga"; did you mean "flag"?)"));
  EXPECT_THAT(failure_of(Module::load(host, relu(), echo_options({{"device", 8}}))),
              HasSubstr("device"));
  EXPECT_THAT(failure_of(Module::load(host, relu(), echo_options({{"flag", "yes"}}))),
              HasSubstr("flag"));
  EXPECT_EQ(logged("echo: open"), 1U);
  EXPECT_THAT(answer(module), ElementsAre(0, 4));
  EXPECT_THAT(answer(Module::load(host, relu()).get()), ElementsAre(0, 2));
}

TEST_F(Options, TwoModulesGiveOneBackendDifferentOnes) {
  const Host host = open();
  const Module first = Module::load(host, relu(), echo_options({{"device", 1}, {"gain", 2}})).get();
  const Module second =
      Module::load(host, relu(), echo_options({{"device", 2}, {"gain", 3}})).get();
  EXPECT_EQ(logged("on device 1: device=1"), 1U);
  EXPECT_EQ(logged("on device 2: device=2"), 1U);
  EXPECT_THAT(answer(first), ElementsAre(0, 4));
  EXPECT_THAT(answer(second), ElementsAre(0, 6));
}

TEST_F(Options, TwoMethodsGiveOneBackendDifferentOnes) {
  const Host host = open(
      R"({"models": {"model": {"methods": {"b": {"backends": {"echo": {"options": {"device": 5, "gain": 5}}}}}}}})");
  ASSERT_OK(compile(host, {{relu(), "a"}, {relu(), "b"}}, dir / "two.tenon"));
  log.text.clear();
  const Module module = Module::load(host, dir / "two.tenon").get();
  EXPECT_THAT(elements_of(module.run("b", floats({-1, 2}))->at(0)), ElementsAre(0, 10));
  ASSERT_OK(module.load_method("a", echo_options({{"device", 6}, {"gain", 6}})));
  EXPECT_THAT(answer(module), ElementsAre(0, 12));
  EXPECT_EQ(logged("init model/a on device 6"), 1U);
  EXPECT_EQ(logged("init model/b on device 5"), 1U);
}

TEST_F(Options, ReachDelegatesMadeLaterForANewShapeOrThread) {
  const Module module =
      Module::load(open(), relu({-1}), echo_options({{"label", "kept"}, {"meet", 2}})).get();
  std::thread other([&] { answer(module); });
  answer(module);
  other.join();
  answer(module, {1, 2, 3});
  EXPECT_EQ(logged("echo: init"), 3U);
  EXPECT_EQ(logged("label=kept"), 3U);
}

TEST_F(Options, OfTheRunStageChangeBetweenRuns) {
  const Module module = Module::load(open(), relu()).get();
  EXPECT_EQ(module.get_option("echo", "gain").get(), OptionValue(1.0));
  ASSERT_OK(module.set_option("echo", "gain", 4));
  EXPECT_EQ(module.get_option("echo", "gain").get(), OptionValue(4.0));
  EXPECT_THAT(answer(module), ElementsAre(0, 8));
  EXPECT_EQ(logged("echo: init"), 1U);
  ASSERT_OK(module.reload());
  EXPECT_THAT(answer(module), ElementsAre(0, 8));
}

TEST_F(Options, OfOtherStagesAreRefusedByName) {
  const Module module = Module::load(open(), relu()).get();
  EXPECT_THAT(failure_of(module.set_option("echo", "device", 1)),
              HasSubstr(R"(option "device" of backend "echo" is of the open stage)"));
  EXPECT_THAT(failure_of(module.set_option("echo", "mode", "exact")), HasSubstr("compile stage"));
  EXPECT_THAT(failure_of(module.get_option("echo", "flag")), HasSubstr("init stage"));
  EXPECT_THAT(failure_of(module.set_option("echo", "gian", 1)),
              HasSubstr(R"(did you mean "gain"?)"));
  EXPECT_THAT(failure_of(module.set_option("echo", "gain", -1)), HasSubstr("gain"));
  EXPECT_THAT(failure_of(module.set_option("acme", "gain", 1)),
              HasSubstr(R"("acme" does not serve)"));
  EXPECT_THAT(answer(module), ElementsAre(0, 2));
}

}  // namespace
}  // namespace tenon::test
