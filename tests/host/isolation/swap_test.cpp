#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "base/text.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

/// Each test runs in this process and in a worker.
class Swap : public ::testing::TestWithParam<std::string> {
 protected:
  void start(const TrialPlugin& plugin = {}) {
    library = site.install(plugin);
    if (plugin.build == "trial_on_driver_1") site.bundle(library, "driver_1/libtrial_driver.so");
    configure();
    host = site.open();
    module = TrialSite::load(*host);
    ASSERT_TRUE(trial_serves(*host, *module)) << site.log();
  }

  void configure(const std::string& section = {}) const {
    site.configure(
        formatted(R"("backends": {{"acme": {{"isolation": "{}", {}}}}})", GetParam(), section));
  }

  std::string swap() const {
    const Status rescanned = host->rescan();
    return failure_of(rescanned ? module->reload() : rescanned);
  }

  void expect_build(int build) const {
    EXPECT_EQ(device_serving(*module), formatted("trial build {}", build));
    EXPECT_TRUE(trial_serves(*host, *module));
  }

  bool isolated() const { return GetParam() == "process"; }

  TrialSite site;
  std::filesystem::path library;
  std::optional<Host> host;
  std::optional<Module> module;
};

TEST_P(Swap, ALibraryRenamedOverTheOldPathGivesTheNewCodeEachTime) {
  start();
  for (int round = 1; round <= 12; ++round) {
    site.install({.build = round % 2 == 1 ? "trial_second" : "trial"});
    ASSERT_EQ(swap(), "no error");
    expect_build(1 + (round % 2));
  }
  EXPECT_EQ(site.journal("open").size(), site.journal("close").size() + 1);
}

TEST_P(Swap, NothingMovesBeforeARescanAndAReload) {
  start();
  site.install({.build = "trial_second", .version = "2.0.0"});
  ASSERT_OK(module->reload());
  expect_build(1);
  ASSERT_OK(host->rescan());
  expect_build(1);
  EXPECT_EQ(device_serving(TrialSite::load(*host)), "trial build 2");
}

TEST_P(Swap, AddedAndRemovedPluginsAndAChangedConfigTakeEffect) {
  start();
  const auto newer = site.install({.build = "trial_second", .version = "2.0.0"});
  ASSERT_EQ(swap(), "no error");
  expect_build(2);
  std::filesystem::remove_all(newer.parent_path());
  ASSERT_EQ(swap(), "no error");
  expect_build(1);
  configure(R"("enabled": false)");
  ASSERT_EQ(swap(), "no error");
  EXPECT_EQ(device_serving(*module), "");
  configure(R"("options": {"greeting": "back again"})");
  ASSERT_EQ(swap(), "no error");
  EXPECT_THAT(site.log(), HasSubstr("back again"));
  std::filesystem::remove_all(library.parent_path());
  site.configure();
  ASSERT_EQ(swap(), "no error");
  EXPECT_EQ(device_serving(*module), "");
  EXPECT_EQ(fault_of_run(*module), "");
}

TEST_P(Swap, ABadConfigLeavesTheHostAsItWas) {
  start();
  configure(R"("options": {"greting": "x"})");
  EXPECT_THAT(swap(), HasSubstr("greting"));
  ASSERT_OK(module->reload());
  expect_build(1);
}

TEST_P(Swap, TheOldVersionServesOnIfTheNewCannotLoadOrInitialise) {
  start();
  site.install({.build = "trial_undefined"});
  EXPECT_THAT(swap(), HasSubstr("undefined symbol"));
  expect_build(1);
  for (const std::string call : {"is_available", "open", "patterns", "compile", "init"}) {
    site.install({.fault = "fail@" + call, .build = "trial_second"});
    EXPECT_THAT(swap(), HasSubstr("the trial says no")) << call;
    expect_build(1);
  }
  std::ofstream(library.parent_path() / "plugin.json") << R"({"id": "acme", "version": )";
  EXPECT_THAT(swap(), HasSubstr("plugin.json"));
  expect_build(1);
}

TEST_P(Swap, ARunInFlightFinishesOnTheOldVersion) {
  site.arm(false);
  start({.fault = "hang@execute"});
  site.arm(true);
  std::string fault = "not run";
  std::thread runner([&] { fault = fault_of_run(*module); });
  eventually([&] { return !site.journal("hanging").empty(); });
  site.install({.build = "trial_second"});
  EXPECT_EQ(swap(), "no error");
  expect_build(2);
  const int old_version = site.journal("hanging").at(0);
  const auto closed = [&] { return std::ranges::count(site.journal("close"), old_version); };
  EXPECT_EQ(closed(), 0);
  site.arm(false);
  runner.join();
  EXPECT_EQ(fault, "");
  EXPECT_EQ(closed(), 1);
  EXPECT_EQ(site.log(), "");
}

TEST_P(Swap, ABundledLibraryThatClashesWithALoadedOneNeedsIsolation) {
  start({.build = "trial_on_driver_1"});
  site.bundle(site.install({.build = "trial_on_driver_1"}), "driver_1/libtrial_driver.so");
  EXPECT_EQ(swap(), "no error") << "a copy of the same library is no clash";
  site.bundle(site.install({.build = "trial_on_driver_1"}), "driver_2/libtrial_driver.so");
  if (!isolated()) {
    EXPECT_THAT(swap(), ::testing::ContainsRegex(R"(libtrial_driver.so.*"isolation": "process")"));
    expect_build(1);
    site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  }
  EXPECT_EQ(swap(), "no error");
  expect_build(2);
}

INSTANTIATE_TEST_SUITE_P(Isolation, Swap, ::testing::Values("none", "process"),
                         [](const auto& test) { return test.param; });

TEST(Restart, RunsTheAdmittedCodeEvenIfAnotherFileHasTakenItsName) {
  TrialSite site;
  site.bundle(site.install({.build = "trial_on_driver_1"}), "driver_1/libtrial_driver.so");
  site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  const Host host = site.open();
  const Module module = TrialSite::load(host);
  ASSERT_TRUE(trial_serves(host, module));
  site.install({.build = "trial_undefined"});
  const int worker = worker_processes().at(0);
  kill(worker, SIGKILL);
  EXPECT_TRUE(eventually([&] { return !is_running(worker) && trial_serves(host, module); }))
      << site.log();
}

}  // namespace
}  // namespace tenon::test
