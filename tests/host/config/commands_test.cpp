// `tenon config check` and `tenon config show`.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "deployment.hpp"

namespace tenon::test {
namespace {

class ConfigCommands : public Deployment {
 protected:
  /// "value from source", with the folder left out of the source.
  std::string shown(std::vector<std::string> arguments, const std::string& pointer) const {
    arguments.insert(arguments.begin(),
                     {"config", "show", "--json", "--config", dir / "deploy.json"});
    const Finished done = run_tenon(arguments);
    if (done.status != 0) return done.err;
    const boost::json::value entry = boost::json::parse(done.out).at_pointer(pointer);
    std::string source(entry.at("source").as_string());
    if (source.starts_with(dir.path().native())) source.erase(0, dir.path().native().size() + 1);
    return serialize(entry.at("value")) + " from " + source;
  }
};

TEST_F(ConfigCommands, CheckPassesAValidFileAndRunsNoPlugin) {
  const auto file = write_config(R"("backends": {"echo": {"options": {"device": 1}}})");
  for (const Finished& done :
       {run_tenon({"config", "check", "--config", file}), run_tenon({"config", "check", file}),
        run_program({"env", "TENON_CONFIG=" + file.native(), build_dir() / "bin/tenon", "config",
                     "check"})}) {
    EXPECT_EQ(std::tuple(done.status, done.out, done.err),
              std::tuple(0, file.native() + " is valid\n", ""));
  }
  EXPECT_FALSE(exists(dir / "cache/verdicts"));
}

TEST_F(ConfigCommands, CheckReportsEveryErrorAndExitsWithTwo) {
  const auto file =
      write_config(R"("treads": 1, "backends": {"echo": {"options": {"mode": "fst"}}})");
  const Finished plain = run_tenon({"config", "check", file});
  EXPECT_EQ(std::tuple(plain.status, plain.out), std::tuple(2, ""));
  EXPECT_THAT(plain.err, HasSubstr(R"(did you mean "threads"?)"));
  EXPECT_THAT(plain.err, HasSubstr(R"(did you mean "fast"?)"));

  const Finished json = run_tenon({"config", "check", file, "--json"});
  const boost::json::value report = boost::json::parse(json.out);
  EXPECT_EQ(json.status, 2);
  EXPECT_EQ(report.at("valid"), false);
  EXPECT_EQ(report.at("errors").as_array().size(), 2);
}

TEST_F(ConfigCommands, CheckGivesTheWarningsOfEverySection) {
  install("echo", "2.0.0", R"("burst": {"type": "bool"},)");
  const auto file = write_config(R"("backends": {"echo": {"options": {"burst": true}}},
    "models": {"a": {"use": ["ecko"]}, "b": {"methods": {"f": {"prefer": ["echo@1"]}}}})");
  const Finished done = run_tenon({"config", "check", file});
  EXPECT_EQ(done.status, 0);
  EXPECT_THAT(done.out, HasSubstr("is valid, with 2 warnings"));
  EXPECT_THAT(done.err, HasSubstr(R"(will fail on this machine, since backend "ecko" is not)"));
  EXPECT_THAT(done.err, HasSubstr(R"("burst" is ignored for echo 1.0.0)"));
}

TEST_F(ConfigCommands, ShowGivesEachValueWithItsSource) {
  write_config(R"("threads": 3, "backends": {"echo": {"options": {"device": 1}}},
"models": {"net": {"use": ["echo"], "backends": {"echo": {"compile": "never", "options": {"device": 2}}},
"methods": {"decode": {"backends": {"echo": {"options": {"device": 3}}}}}}})");
  const std::string model = dir.write("net.onnx", three_nodes().bytes());
  const std::string device = "/backends/echo/device";
  EXPECT_EQ(shown({}, "/backends/echo/mode"), "\"fast\" from default");
  EXPECT_EQ(shown({}, device), "1 from deploy.json:2:49");
  EXPECT_EQ(shown({"net"}, device), "2 from deploy.json:3:91");
  EXPECT_EQ(shown({model}, device), "2 from deploy.json:3:91");
  EXPECT_EQ(shown({model, "--name", "other"}, device), "1 from deploy.json:2:49");
  EXPECT_EQ(shown({"net", "--method", "decode"}, device), "3 from deploy.json:4:58");
  EXPECT_EQ(shown({"net", "--set", "echo.device=4"}, device), "4 from --set echo.device=4");
  EXPECT_EQ(shown({}, "/settings/threads"), "3 from deploy.json:2:1");
  EXPECT_EQ(shown({"--threads", "5"}, "/settings/threads"), "5 from --threads");
  EXPECT_EQ(shown({"net"}, "/settings/use"), "[\"echo\"] from deploy.json:3:20");
  EXPECT_EQ(shown({"net"}, "/backend_settings/echo/compile"), "\"never\" from deploy.json:3:59");
  EXPECT_THAT(run_tenon({"config", "show", "net", "--config", dir / "deploy.json"}).out,
              ::testing::ContainsRegex("options.device = 2 +[^\n]*deploy.json:3:91\n"));
}

TEST_F(ConfigCommands, ShowFollowsTheVersionThatWouldServe) {
  const auto newer = install("echo", "2.0.0");
  write_config("");
  const std::string version = "/backend_settings/echo/version";
  EXPECT_THAT(shown({}, version), HasSubstr("\"2.0.0\" from"));
  EXPECT_THAT(shown({"--prefer", "echo@3,echo@1"}, version), HasSubstr("\"1.0.0\" from"));
  std::filesystem::remove(newer.parent_path() / "libfixture_echo.so");
  EXPECT_THAT(shown({}, version), HasSubstr("\"1.0.0\" from"));
}

}  // namespace
}  // namespace tenon::test
