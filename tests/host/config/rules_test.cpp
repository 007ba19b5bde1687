// What a config may say, and how its levels merge.
#include "reading.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

std::string order_text(const BackendOrder& order) {
  std::string text = order.exclusive ? "use" : "prefer";
  for (const BackendRef& backend : order.backends) text += ' ' + backend.text();
  return text + (order.fallback ? "" : ", no fallback");
}

TEST(ConfigRules, AllFaultsAreReportedAtOnceInTheFilesOrder) {
  const Reading reading(R"({
"backends": {"acme": {"options": {
  "winogard": false,
  "device": 8,
  "gain": "4",
  "unit": "dps",
  "label": 3,
  "device": 1.5}}},
"treads": 4,
"models": {"m": {"methods": {"f": {"backends": {"acme": {"options": {"gain": 0}}}}}}}
})");
  EXPECT_EQ(reading.failure(),
            R"(deploy.json:3:3: backend "acme" has no option "winogard"; did you mean "winograd"?
deploy.json:4:13: option "device" of backend "acme" must be at most 7, not 8
deploy.json:5:11: option "gain" of backend "acme" must be a float, not the string "4"; remove the quotes
deploy.json:6:11: option "unit" of backend "acme" must be one of "all", "dsp", not "dps"; did you mean "dsp"?
deploy.json:7:12: option "label" of backend "acme" must be a string, not 3; put it in double quotes
deploy.json:8:3: duplicate key "device"; it is first set on line 4
deploy.json:8:13: option "device" of backend "acme" must be an int, not 1.5
deploy.json:9:1: unknown key "treads" in the config; did you mean "threads"?
deploy.json:10:78: option "gain" of backend "acme" must be at least 0.5, not 0.0)");
}

TEST(ConfigRules, WhatCouldNotTakeEffectIsRefused) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"threads": "4"})", R"("threads" must be an int, not the string "4"; remove the quotes)"},
      {R"({"threads": 99999999999999999999})", "does not fit in 64 bits"},
      {R"({"use": "acme"})", R"("use" must be a list)"},
      {R"({"use": ["acme"], "prefer": ["acme"]})", R"(either "use" or "prefer")"},
      {R"({"cache_dir": "~/cache"})", R"("~" is not expanded)"},
      {R"({"models": {"m": {"threads": 2}}})", R"(unknown key "threads" in a model's section)"},
      {R"({"backends": {"acme": {"device": 1}}})", R"(unknown key "device" in a backend's)"},
      {R"({"backends": {"gone": {"options": {"a": [1]}}}})", "not a list"},
      {R"({"models": {"m": {"backends": {"acme": {"trust_sha256": ""}}}}})", "in the top level"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(Reading(text).failure(), HasSubstr(cause));
}

TEST(ConfigRules, TimeoutWithoutIsolationEarnsAWarning) {
  EXPECT_THAT(Reading(R"({"backends": {"acme": {"timeout_ms": 5}}})").log.text,
              HasSubstr(R"(1:15: "timeout_ms" has no effect without "isolation")"));
  EXPECT_EQ(
      Reading(R"({"backends": {"acme": {"timeout_ms": 5, "isolation": "process"}}})").log.text, "");
}

TEST(ConfigRules, SettingsAreReadAndPathsAreRelativeToTheFile) {
  const TempDir dir;
  const auto file = dir.write("é t/deploy.json", R"({
    "plugin_dirs": ["my plugins/", "/opt/p"], "threads": 3, "cache_dir": "./café",
    "cache_limit_mb": 1, "plan_limit_mb": 2, "probe_timeout_ms": 4, "allow_writable_plugins": true})");
  const Config config = Config::read({.config_file = std::filesystem::relative(file)}).get();
  const HostSettings& settings = config.settings();
  ASSERT_EQ(settings.plugin_dirs.size(), 2);
  EXPECT_TRUE(settings.cache_dir.is_absolute());
  EXPECT_EQ(weakly_canonical(settings.plugin_dirs[0]), weakly_canonical(dir / "é t/my plugins"));
  EXPECT_EQ(settings.plugin_dirs[1], "/opt/p");
  EXPECT_EQ(weakly_canonical(settings.cache_dir), weakly_canonical(dir / "é t/café"));
  EXPECT_EQ(std::tuple(settings.threads, settings.cache_limit_mb, settings.plan_limit_mb,
                       settings.probe_timeout_ms, settings.allow_writable_plugins),
            std::tuple(3, 1, 2, 4, true));
  EXPECT_EQ(Config::read({.config_file = file, .threads = 5})->settings().threads, 5);
}

TEST(ConfigRules, MostSpecificOrderReplacesTheRest) {
  const std::string text = R"({"prefer": ["a", "b@2"], "fallback": false, "models": {
    "m": {"use": ["c"], "methods": {"f": {"prefer": [], "fallback": true}}}, "n": {}}})";
  const Config config = Reading(text).config;
  EXPECT_EQ(order_text(config.order({"n", "f"})), "prefer a b@2, no fallback");
  EXPECT_EQ(order_text(config.order({"m", "g"})), "use c, no fallback");
  EXPECT_EQ(order_text(config.order({"m", "f"})), "prefer");
  EXPECT_EQ(order_text(Reading(text, {.use = {"d"}, .fallback = false}).config.order({"m", "f"})),
            "use d, no fallback");
  EXPECT_THAT(Reading(text, {.use = {"a"}, .prefer = {"b"}}).failure(), HasSubstr("together"));
}

TEST(ConfigRules, MostSpecificPlaceRulesComeFirst) {
  const Reading reading(R"({"place": [{"nodes": "3", "backend": "a"}], "models": {"m": {
    "place": [{"nodes": "1", "backend": "a"}, {"nodes": "2", "backend": "a"}],
    "methods": {"f": {"place": [{"nodes": "0", "backend": "a"}]}}}}})");
  std::string globs;
  for (const PlaceRule& rule : reading.config.order({"m", "f"}).place) globs += rule.nodes;
  EXPECT_EQ(globs, "0123");
}

TEST(ConfigRules, PlaceGlobsKnowStarAndQuestionMarkOnly) {
  const auto matches = [](const std::string& glob, std::string_view name) {
    return PlaceRule{glob, {}, {}}.matches(name);
  };
  EXPECT_TRUE(matches("/fc/*", "/fc/inner/Gemm"));
  EXPECT_TRUE(matches("*a*ab", "aaaab"));
  EXPECT_TRUE(matches("*", ""));
  EXPECT_TRUE(matches("caf?", "café"));
  EXPECT_TRUE(matches("x[0]", "x[0]"));
  EXPECT_FALSE(matches("x[0]", "x0"));
  EXPECT_FALSE(matches("/fc/*", "/head/fc/Gemm"));
  EXPECT_FALSE(matches("/fc", "/fc/Gemm"));
  EXPECT_FALSE(matches("a?", "a"));
}

TEST(ConfigRules, LongerPinsMergeOverShorterOnesWithinALevelOnly) {
  const Reading reading(R"({"backends": {
"acme@2.1": {"options": {"device": 3}, "enabled": false},
"acme@2": {"options": {"device": 2}, "isolation": "process", "timeout_ms": 9},
"acme": {"options": {"device": 1}, "compile": "never"}}, "models": {"m": {"backends": {
"acme": {"options": {"device": 4}, "enabled": true}}}}})",
                        {}, {acme("2.1.0"), acme("2.0.0"), acme("1.0.0")});
  EXPECT_EQ(reading.option("device", {}, 0), "3 from deploy.json:2:26");
  EXPECT_EQ(reading.option("device", {}, 1), "2 from deploy.json:3:24");
  EXPECT_EQ(reading.option("device", {}, 2), "1 from deploy.json:4:22");
  EXPECT_EQ(reading.option("device", {"m"}, 0), "4 from deploy.json:5:22");
  const auto settings = [&](size_t manifest, const Scope& scope) {
    const BackendSettings got = reading.config.backend(*reading.installed[manifest], scope);
    return std::tuple(got.enabled, got.isolated, got.timeout_ms, got.never_compile);
  };
  EXPECT_EQ(settings(0, {}), std::tuple(false, true, 9, true));
  EXPECT_EQ(settings(0, {"m"}), std::tuple(true, true, 9, true));
  EXPECT_EQ(settings(2, {}), std::tuple(true, false, 0, true));
}

TEST(ConfigRules, ValueThatOnlyANewerVersionTakesLeavesTheLevelBelow) {
  const Reading reading(
      acme_options(R"("mode": "turbo")"), {},
      {acme("2.2", R"("mode": {"type": "string"})"),
       acme("2.1", R"("mode": {"type": "string", "enum": ["a"], "default": "a"})")});
  EXPECT_EQ(reading.option("mode", {}, 0), "\"turbo\" from deploy.json:2:1");
  EXPECT_EQ(reading.log.text, "");
  EXPECT_EQ(reading.option("mode", {}, 1), "\"a\" from default");
  EXPECT_THAT(reading.log.text, HasSubstr("option \"mode\" is ignored for acme 2.1"));
}

TEST(ConfigRules, SetFlagsAreReadByTheDeclaredType) {
  const Reading reading("{}",
                        {.set = {"acme.label=1.0=x", "acme@2.1.device=4.0", "acme.winograd=false",
                                 "acme.gain=2", "acme.gain=3", "acme.a.b=true"}},
                        {acme("2.1.0", R"("a.b": {"type": "bool"})")});
  EXPECT_EQ(reading.option("label"), "\"1.0=x\" from --set acme.label=1.0=x");
  EXPECT_EQ(reading.option("device"), "4 from --set acme@2.1.device=4.0");
  EXPECT_EQ(reading.option("winograd"), "false from --set acme.winograd=false");
  EXPECT_EQ(reading.option("gain"), "3.0 from --set acme.gain=3");
  EXPECT_EQ(reading.option("a.b"), "true from --set acme.a.b=true");

  const auto failure = [](const std::string& set) {
    return Reading("{}", {.set = {set}}).failure();
  };
  EXPECT_THAT(failure("acme.device"), HasSubstr("expected ID.KEY=VALUE"));
  EXPECT_THAT(failure("device=1.5"), HasSubstr("expected ID.KEY=VALUE"));
  EXPECT_THAT(failure("acme.device=two"), HasSubstr("must be an int"));
  EXPECT_THAT(failure("acme.gain=nan"), HasSubstr("must be a finite number"));
  EXPECT_THAT(failure("acme.winograd=True"), HasSubstr("must be a bool (true or false)"));
  EXPECT_THAT(failure("acme.devise=1"), HasSubstr("did you mean \"device\"?"));
}

TEST(ConfigRules, CallersMapIsCheckedByTheFilesRules) {
  const Reading reading("{}");
  LoadBackendOptionsMap caller;
  caller.set("acme", "gain", int64_t{2});
  caller.set("acne", "anything", true);
  EXPECT_OK(Config::check_options(caller, reading.installed, reading.logger));
  EXPECT_THAT(reading.log.text, HasSubstr(R"("acne" is not installed; did you mean "acme"?)"));
  EXPECT_EQ(reading.option("gain", {}, 0, caller), "2.0 from the caller's options");

  caller.set("acme", "device", int64_t{-1});
  const Status status = Config::check_options(caller, reading.installed, reading.logger);
  EXPECT_THAT(failure_of(status), HasSubstr("must be at least 0, not -1"));
  EXPECT_EQ(status.error().code, ErrorCode::InvalidArgument);
}

TEST(ConfigRules, MisspeltMethodSectionEarnsANotice) {
  const Reading reading(R"({"models": {"m": {"methods": {"foward": {}}}}})");
  reading.config.note_scope({"m", "decode"}, reading.logger);
  EXPECT_EQ(reading.log.text, "");
  reading.config.note_scope({"m", "forward"}, reading.logger);
  EXPECT_THAT(reading.log.text, HasSubstr(R"(of "methods"; the nearest is "foward")"));
}

}  // namespace
}  // namespace tenon::test
