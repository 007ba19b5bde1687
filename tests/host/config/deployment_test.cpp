// From the config file to a really loaded plugin.
#include "deployment.hpp"

namespace tenon::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

auto both_regions(const std::string& part) { return ElementsAre(HasSubstr(part), HasSubstr(part)); }

std::string serving(const Result<Module>& module) {
  if (!module) return module.error().message;
  std::string text;
  for (const BackendVersion& backend : module->method()->backends()) {
    // The shipped accelerators come and go with the machine and the build.
    if (backend.id == "onednn" || backend.id == "vulkan") continue;
    text += backend.id == "portable" ? "portable" : backend.id + '@' + backend.version + ' ';
  }
  return text;
}

TEST_F(Deployment, OptionsOfEveryTypeAndStageReachEachInitOfThatBackendOnly) {
  install("twin", "1.0.0");
  const std::string config = R"("use": ["echo", "twin"], "backends": {"echo": {"options": {
    "device": 3.0, "mode": "exact", "flag": true, "ratio": 2, "label": "é \"q\"", "gain": 4,}}},)";
  ASSERT_OK(load(config));
  EXPECT_THAT(inits(), both_regions("net/forward on device 3: device=3 flag=true gain=4 "
                                    "label=é \"q\" mode=exact ratio=2;"));
  EXPECT_THAT(inits(), both_regions("typed 1 3 2 exact"));

  ASSERT_OK(load(config + R"("place": [{"nodes": "/fc/*", "backend": "twin"}])"));
  EXPECT_THAT(inits("twin"), ElementsAre(HasSubstr("device=0 flag=false gain=1 mode=fast ratio")));
}

TEST_F(Deployment, EachLevelOverridesTheOneBelowKeyByKey) {
  const auto section = [](const std::string& options) {
    return R"("backends": {"echo": {"options": {)" + options + "}}}";
  };
  const std::string config =
      section(R"("device": 1, "gain": 1, "keep_bytes": 1, "label": "1", "ratio": 1)") +
      R"(, "models": {"other": {)" + section(R"("device": 7)") + R"(}, "net": {)" +
      section(R"("gain": 2, "keep_bytes": 2, "label": "2", "ratio": 2)") +
      R"(, "methods": {"other": {)" + section(R"("gain": 7)") + R"(}, "forward": {)" +
      section(R"("keep_bytes": 3, "label": "3", "ratio": 3)") + "}}}}";
  LoadBackendOptionsMap caller;
  caller.set("echo", "ratio", 5.0);
  ASSERT_OK(load(config, {.set = {"echo.label=4", "echo.ratio=4"}}, caller));
  EXPECT_THAT(inits(),
              both_regions("device=1 flag=false gain=2 keep_bytes=3 label=4 mode=fast ratio=5;"));
}

TEST_F(Deployment, CallersNameForAModelBeatsTheFilesStem) {
  const std::string config =
      R"("models": {"net": {"backends": {"echo": {"options": {"device": 1}}}},
    "ranker": {"backends": {"echo": {"options": {"device": 2}}}}})";
  ASSERT_OK(load(config, {}, {}, {.name = "ranker"}));
  EXPECT_THAT(inits(), both_regions("ranker/forward on device 2"));
  EXPECT_THAT(log.text, Not(HasSubstr("matches no section")));

  ASSERT_OK(load(config, {}, {}, {.name = "rankr"}));
  EXPECT_THAT(inits(), both_regions("on device 0"));
  EXPECT_THAT(log.text, HasSubstr(R"(no section of "models"; the nearest is "ranker")"));
}

TEST_F(Deployment, Utf16FileFromWindowsReachesThePlugin) {
  const std::u16string_view text =
      u"\uFEFF{\r\n\"plugin_dirs\": [\"mes plugins é\"], // é\r\n"
      u"\"backends\": {\"echo\": {\"options\": {\"label\": \"€\"}},},\r\n}\r\n";
  const auto file =
      dir.write("déploy 1.json", {reinterpret_cast<const char*>(text.data()), text.size() * 2});
  const Host host = Host::open({.config_file = file, .log = log.callback()}).get();
  ASSERT_OK(Module::load(host, three_nodes().program()));
  EXPECT_THAT(inits(), both_regions("label=€ "));
}

TEST_F(Deployment, FaultsStopTheHostBeforeAnyPluginRunsEvenForUnavailableBackends) {
  install("card", "1.0.0", "", R"("requires": {"files": ["no-such-device"]},)");
  const Result<Host> host =
      open(R"("backends": {"card": {"enabled": false, "options": {"devise": 1}}},
"models": {"unused": {"backends": {"echo": {"options": {"device": 8}}}}})");
  EXPECT_THAT(
      failure_of(host),
      AllOf(HasSubstr(R"(deploy.json:2:53: backend "card" has no option "devise"; did you)"),
            HasSubstr(R"(deploy.json:3:67: option "device" of backend "echo" must be at)")));
  EXPECT_EQ(host.error().code, ErrorCode::InvalidConfig);
  EXPECT_EQ(log.text, "");
  EXPECT_FALSE(exists(dir / "cache/verdicts")) << "a plugin was probed";
}

TEST_F(Deployment, SectionForAnAbsentBackendWarnsWithTheNearestId) {
  ASSERT_OK(load(R"("backends": {"ecko": {"options": {"anything": 1}}})"));
  EXPECT_THAT(log.text, HasSubstr(R"(deploy.json:2:14: ignored, since backend "ecko" is not )"
                                  R"(installed; did you mean "echo"?)"));
  EXPECT_THAT(inits(), both_regions("on device 0"));
}

TEST_F(Deployment, UseIsExclusiveAndPreferOnlyReorders) {
  install("low", "1.0.0", "", R"("priority": 65,)");
  install("high", "1.0.0", "", R"("priority": 90,)");
  EXPECT_EQ(serving(load("")), "high@1.0.0 echo@1.0.0 low@1.0.0 portable");
  EXPECT_EQ(serving(load(R"("prefer": ["low"])")), "low@1.0.0 high@1.0.0 echo@1.0.0 portable");
  EXPECT_EQ(inits("low").size(), 2);
  EXPECT_EQ(serving(load(R"("use": ["low", "echo"])")), "low@1.0.0 echo@1.0.0 portable");
  EXPECT_EQ(serving(load(R"("use": ["low"], "models": {"net": {"use": ["echo"]}})")),
            "echo@1.0.0 portable");
  EXPECT_EQ(serving(load(R"("models": {"net": {"use": ["echo"]}})", {.use = {"low"}})),
            "low@1.0.0 portable");
}

TEST_F(Deployment, MissingBackendIsAnErrorUnderUseAndAWarningUnderPrefer) {
  const Result<Module> strict = load(R"("use": ["gone", "echo"])");
  EXPECT_THAT(failure_of(strict), HasSubstr("gone"));
  EXPECT_EQ(strict.error().code, ErrorCode::BackendUnavailable);
  EXPECT_EQ(serving(load(R"("prefer": ["gone", "echo"])")), "echo@1.0.0 portable");
  EXPECT_THAT(log.text, HasSubstr("gone"));
}

TEST_F(Deployment, WithoutFallbackALeftoverNodeIsAnError) {
  EXPECT_THAT(failure_of(load(R"("use": ["echo"], "fallback": false)")), HasSubstr("Tile"));
  EXPECT_OK(load(R"("use": ["echo"], "fallback": false, "models": {"net": {"fallback": true}})"));
}

TEST_F(Deployment, DisabledBackendIsNeverOpened) {
  const std::string off = R"("backends": {"echo": {"enabled": false}})";
  EXPECT_EQ(serving(load(off)), "portable");
  EXPECT_THAT(log.text, Not(HasSubstr("echo: open")));
  EXPECT_EQ(serving(load(R"("models": {"net": {)" + off + "}}")), "portable");
  EXPECT_EQ(serving(load(R"("models": {"other": {)" + off + "}}")), "echo@1.0.0 portable");
  EXPECT_THAT(failure_of(load(off + R"(, "use": ["echo"])")), HasSubstr("echo"));
}

TEST_F(Deployment, PlaceMovesOnlyTheNodesThatItMatches) {
  ASSERT_OK(load(R"("place": [{"nodes": "/fc/*", "backend": "portable"}])"));
  EXPECT_EQ(inits().size(), 1);
  ASSERT_OK(load(R"("place": [{"nodes": "/head/*", "backend": "portable"}])"));
  EXPECT_EQ(inits().size(), 2);
  EXPECT_THAT(log.text, HasSubstr(R"(deploy.json:2:11: "/head/*" matches no node)"));
}

TEST_F(Deployment, PlaceRuleThatCannotBeKeptWarnsOrFailsUnderUse) {
  for (const std::string rule : {R"("place": [{"nodes": "/fc/*", "backend": "gone"}])",
                                 R"("place": [{"nodes": "*/Tile", "backend": "echo"}])"}) {
    ASSERT_OK(load(rule));
    EXPECT_THAT(log.text, HasSubstr("deploy.json:2:11: "));
    EXPECT_THAT(failure_of(load(rule + R"(, "use": ["echo"])")), HasSubstr("deploy.json:2:11: "));
  }
}

TEST_F(Deployment, PinChoosesTheVersionAndItsSection) {
  install("echo", "2.1.0");
  install("echo", "2.2.0");
  const std::string sections = R"("backends": {"echo@2.1": {"options": {"label": "pinned"}},
    "echo": {"options": {"label": "bare"}}})";
  EXPECT_EQ(serving(load(sections)), "echo@2.2.0 portable");
  EXPECT_THAT(inits(), both_regions("label=bare"));
  EXPECT_EQ(serving(load(sections + R"(, "use": ["echo@2.1.0"])")), "echo@2.1.0 portable");
  EXPECT_THAT(inits(), both_regions("label=pinned"));
  EXPECT_EQ(serving(load(sections + R"(, "prefer": ["echo@1"])")), "echo@1.0.0 portable");
  EXPECT_THAT(failure_of(load(R"("use": ["echo@3"])")), HasSubstr("echo@3"));
}

TEST_F(Deployment, RollbackToAVersionThatLacksAnOptionKeepsServing) {
  const auto newer = install("echo", "2.0.0", R"("burst": {"type": "bool"},)");
  const std::string bare = R"("backends": {"echo": {"options": {"burst": true}}})";
  const std::string pinned = R"("backends": {"echo@2": {"options": {"burst": true}}})";
  ASSERT_OK(load(bare));
  EXPECT_THAT(inits(), both_regions("burst=true"));

  EXPECT_EQ(serving(load(bare + R"(, "use": ["echo@1"])")), "echo@1.0.0 portable");
  EXPECT_THAT(log.text, HasSubstr(R"(option "burst" is ignored for echo 1.0.0)"));
  EXPECT_THAT(log.text, Not(HasSubstr("burst=")));

  std::filesystem::remove(newer.parent_path() / "libfixture_echo.so");
  EXPECT_EQ(serving(load(bare)), "echo@1.0.0 portable");
  std::filesystem::remove(newer);
  EXPECT_EQ(serving(load(pinned)), "echo@1.0.0 portable");
  EXPECT_THAT(log.text, HasSubstr(R"("echo@2" is not installed; this machine has 1.0.0)"));
  EXPECT_THAT(inits(), Not(IsEmpty()));
}

}  // namespace
}  // namespace tenon::test
