#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>
#include <thread>

#include "base/text.hpp"
#include "bridge/remote/remote_backend.hpp"
#include "platform/machine.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

using ::testing::AllOf;
using ::testing::IsEmpty;
using ::testing::Not;

/// `process` is its folder in /proc.
size_t shared_mappings(const std::string& process) {
  std::istringstream maps(read_file(process + "/maps"));
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:tenon") != std::string::npos) ++count;
  }
  return count;
}

class Isolation : public ::testing::Test {
 protected:
  /// A host whose "acme" is isolated. The fault waits for site.arm().
  Host open(const std::string& fault = {}, const std::string& section = {},
            const std::string& config = {}) {
    site.arm(false);
    library = site.install({.fault = fault});
    site.configure(formatted(R"("backends": {{"acme": {{"isolation": "process", {}}}}}, {})",
                             section, config));
    return site.open();
  }

  void TearDown() override { EXPECT_THAT(child_processes(getpid()), IsEmpty()); }

  TrialSite site;
  std::filesystem::path library;
};

TEST_F(Isolation, AnUnchangedPluginRunsInAWorkerWithItsOptionsLogAndTrace) {
  const Host host = open("", R"("options": {"greeting": "hello from afar"})");
  const Module module = TrialSite::load(host);
  EXPECT_TRUE(trial_serves(host, module));
  EXPECT_FALSE(is_mapped(library));
  EXPECT_EQ(site.journal("init"), worker_processes());
  EXPECT_EQ(site.log(), "acme: hello from afar\n");
  ASSERT_OK(module.set_option("acme", "bias", 0.5));
  EXPECT_THAT(fault_of_run(module), HasSubstr("is wrong")) << "the run option did not cross";
}

TEST_F(Isolation, ShapesMayGrowAndShrinkWhileWeightsCrossOnce) {
  for (const std::string dynamic : {"false", "true"}) {
    std::filesystem::remove(site.dir / "journal");
    std::filesystem::remove_all(site.dir / "cache/programs");
    const Module module = TrialSite::load(open("", R"("options": {"dynamic": )" + dynamic + "}"));
    for (int64_t i = 0; i < 60; ++i) ASSERT_EQ(fault_of_run(module, 1 + (i * i * 7 % 41)), "");
    EXPECT_EQ(site.journal("pack").size(), 1U);
    EXPECT_EQ(site.journal("init").size() == 1, dynamic == "true");
    const size_t shared = shared_mappings(formatted("/proc/{}", worker_processes().at(0)));
    // The weights, the inputs and the outputs; and each delegate's blob.
    EXPECT_EQ(shared, 3 + site.journal("init").size());
  }
}

TEST_F(Isolation, AnOutputWhoseShapeDependsOnDataComesBack) {
  ModelBuilder model;
  model.output(model.node("NonZero", {model.input("x", {5})}));
  const Module module =
      Module::load(open("", "", R"("use": ["acme"], "fallback": false)"), model.program()).get();
  const auto indices = [&](const std::vector<float>& x) {
    const Tensor input = Tensor::copy<float>({5}, x).get();
    return elements_of<int64_t>(module.run(std::span(&input, 1)).get()[0]);
  };
  EXPECT_THAT(indices({0, 3, 0, 1, 2}), ::testing::ElementsAre(1, 3, 4));
  EXPECT_THAT(indices({0, 0, 0, 0, 0}), IsEmpty());
}

TEST_F(Isolation, ARunThatOutlastsTheBackOffDoesNotRestartTheWorkerThatItLost) {
  open("segv@check");
  HostOptions options = site.host_options();
  options.log = [](LogLevel level, std::string_view) {
    if (level != LogLevel::Warning) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2 * kFirstBackOffMs));
  };
  const Host host = Host::open(options).get();
  const Module module = TrialSite::load(host);
  site.arm(true);
  EXPECT_EQ(fault_of_run(module), "");
  site.arm(false);
  EXPECT_EQ(site.journal("open").size(), 1U);
  EXPECT_TRUE(trial_serves(host, module)) << "the plan made without it was kept";
}

struct WorkerFault {
  const char* fault;
  const char* cause;
};

void PrintTo(const WorkerFault& fault, std::ostream* out) { *out << fault.fault; }

class WorkerFaults : public Isolation, public ::testing::WithParamInterface<WorkerFault> {
 protected:
  const std::string fault = GetParam().fault;
  const std::string section = fault.starts_with("hang") ? R"("timeout_ms": 2000)" : "";
};

TEST_P(WorkerFaults, CostAWarningAndTheBackendComesBack) {
  const Host host = open(fault, section);
  const Module module = TrialSite::load(host);
  site.arm(true);
  EXPECT_EQ(fault_of_run(module), "");
  site.arm(false);
  EXPECT_THAT(site.log(), AllOf(HasSubstr("acme"), HasSubstr(GetParam().cause)));
  EXPECT_TRUE(eventually([&] { return trial_serves(host, module); }));
  EXPECT_EQ(site.journal("open").size(), 2U);
  EXPECT_FALSE(is_running(site.journal("open")[0]));
}

TEST_P(WorkerFaults, AreAnErrorForABackendNamedInUse) {
  const Module module = TrialSite::load(open(fault, section, R"("use": ["acme"])"));
  site.arm(true);
  const std::string error = fault_of_run(module);
  site.arm(false);
  EXPECT_THAT(error, AllOf(HasSubstr("acme"), HasSubstr(GetParam().cause)));
  if (!fault.ends_with("check")) {
    EXPECT_THAT(error, HasSubstr("region"));
  }
  EXPECT_TRUE(eventually([&] { return fault_of_run(module).empty(); }));
}

INSTANTIATE_TEST_SUITE_P(Kinds, WorkerFaults,
                         ::testing::Values(WorkerFault{"segv@execute", "SIGSEGV"},
                                           WorkerFault{"abort@init", "SIGABRT"},
                                           WorkerFault{"sigill@compile", "SIGILL"},
                                           WorkerFault{"segv@check", "SIGSEGV"},
                                           WorkerFault{"exit@execute", "exited with status 0"},
                                           WorkerFault{"hang@execute", "within 2000 ms"},
                                           WorkerFault{"lose@execute", "lost its device"},
                                           WorkerFault{"write_input@execute", "SIGSEGV"},
                                           WorkerFault{"write_constant@execute", "SIGSEGV"},
                                           WorkerFault{"noise@execute", "broke the protocol"},
                                           WorkerFault{"nonsense@execute", "malformed"}));

TEST_F(Isolation, AFailedRunIsAnErrorAndCostsNoWorker) {
  const Module module = TrialSite::load(open("fail@execute"));
  site.arm(true);
  EXPECT_THAT(fault_of_run(module), HasSubstr("the trial says no"));
  site.arm(false);
  EXPECT_EQ(fault_of_run(module), "");
  EXPECT_EQ(site.journal("open").size(), 1U);
}

TEST_F(Isolation, ARunInFlightSurvivesAKillOfTheWorkerOrItsWarden) {
  const Host host = open("hang@execute");
  const Module module = TrialSite::load(host);
  for (const size_t round : {1U, 2U}) {
    ASSERT_TRUE(eventually([&] { return trial_serves(host, module); }));
    site.arm(true);
    std::thread killer([&] {
      eventually([&] { return site.journal("hanging").size() == round; });
      kill(round == 1 ? worker_processes().at(0) : child_processes(getpid()).at(0), SIGKILL);
    });
    EXPECT_EQ(fault_of_run(module), "");
    killer.join();
    site.arm(false);
    EXPECT_TRUE(eventually([&] { return !is_running(site.journal("hanging").back()); }));
  }
  EXPECT_THAT(site.log(), HasSubstr("SIGKILL"));
}

TEST_F(Isolation, AfterFiveFailuresInARowItIsSetAsideAndARescanEndsThat) {
  const Host host = open("segv@execute");
  const Module module = TrialSite::load(host);
  site.arm(true);
  const auto start = std::chrono::steady_clock::now();
  ASSERT_TRUE(eventually([&] {
    EXPECT_EQ(fault_of_run(module), "");
    return site.log().find("set aside") != std::string::npos;
  }));
  EXPECT_GE(std::chrono::steady_clock::now() - start,
            std::chrono::milliseconds(100 + 200 + 400 + 800));
  EXPECT_EQ(site.journal("open").size(), size_t{kMaxWorkerFailures});
  site.arm(false);
  EXPECT_FALSE(host.is_available("acme"));
  const auto rows = host.backends();
  const auto row = std::ranges::find(rows, "acme", &BackendInfo::id);
  EXPECT_EQ(row->status, BackendStatus::Crashed);
  EXPECT_THAT(row->reason, HasSubstr("SIGSEGV"));
  EXPECT_FALSE(trial_serves(host, TrialSite::load(host)));

  ASSERT_OK(host.rescan());
  ASSERT_OK(module.reload());
  EXPECT_TRUE(trial_serves(host, module));
}

TEST_F(Isolation, OneThatWasSetAsideIsTriedAgainAfterALongerWaitEachTime) {
  const Host host = open("segv@execute", R"("retry_ms": 200)");
  const Module module = TrialSite::load(host);
  site.arm(true);
  ASSERT_TRUE(eventually([&] {
    EXPECT_EQ(fault_of_run(module), "");
    return site.log().find("after 6 failures in a row, to be tried again in 0.4 s") !=
           std::string::npos;
  }));
  site.arm(false);
  const Module later = TrialSite::load(host);
  EXPECT_TRUE(eventually([&] { return trial_serves(host, module); }));
  EXPECT_TRUE(trial_serves(host, later));
  EXPECT_TRUE(host.is_available("acme"));
  EXPECT_TRUE(trial_serves(host, module));
  EXPECT_THAT(site.log(), HasSubstr("serves again"));
}

TEST_F(Isolation, AWorkerThatHangsInOpenIsHeldToTheProbesLimit) {
  const Host host = open("hang@open", "", R"("probe_timeout_ms": 2500)");
  site.arm(true);
  EXPECT_EQ(fault_of_run(TrialSite::load(host)), "");
  EXPECT_THAT(site.log(), HasSubstr("within 2500 ms (probe_timeout_ms) in open"));
}

TEST_F(Isolation, WhatABurstOfCallersTookIsGivenBack) {
  constexpr size_t kCallers = 6;
  constexpr int64_t kLargeBatch = 2048;
  const Module module = TrialSite::load(open("hang@execute"));
  ASSERT_EQ(fault_of_run(module), "");
  const std::string worker = formatted("/proc/{}", worker_processes().at(0));
  const auto held = [&] {
    return std::array{count_entries("/proc/self/fd"), count_entries(worker + "/fd"),
                      count_entries(worker + "/task"), shared_mappings("/proc/self")};
  };
  const auto before = held();
  site.arm(true);
  std::vector<std::jthread> callers(kCallers);
  for (auto& caller : callers) {
    caller = std::jthread([&] { EXPECT_EQ(fault_of_run(module, kLargeBatch), ""); });
  }
  EXPECT_TRUE(eventually([&] { return site.journal("hanging").size() == kCallers; }));
  EXPECT_GE(shared_mappings("/proc/self"), 2 * kCallers);
  site.arm(false);
  callers.clear();
  EXPECT_TRUE(eventually([&] { return std::ranges::equal(held(), before, std::less_equal()); }));
  EXPECT_EQ(fault_of_run(module), "");
  EXPECT_EQ(site.journal("open").size(), 1U);
}

TEST_F(Isolation, EachShapeBringsItsOwnConstantsAndOldOnesAreDropped) {
  // x + ones like x, where the ones are folded at each shape.
  ModelBuilder model;
  const ValueId x = model.input("x", {-1});
  const ValueId ones =
      model.node("Expand", {model.constant<float>({1}, {1}), model.node("Shape", {x})});
  model.output(model.node("Add", {x, ones}));
  const Module module =
      Module::load(open("", R"("options": {"dynamic": true})"), model.program()).get();
  for (int64_t size = 4000; size < 4300; ++size) {
    const Tensor input = Tensor::copy({size}, std::vector<float>(size, 2)).get();
    ASSERT_EQ(elements_of(module.run(std::span(&input, 1)).get()[0]), std::vector<float>(size, 3));
  }
  EXPECT_EQ(site.journal("init").size(), 1U);
  EXPECT_LT(shared_mappings(formatted("/proc/{}", worker_processes().at(0))), 80U);
}

TEST_F(Isolation, AStopReachesThePluginAndCostsNoWorker) {
  const Host host = open("linger@execute");
  const Module module = TrialSite::load(host);
  const std::vector inputs = {random_tensor({2, kTrialWidth})};
  ASSERT_EQ(fault_of_run(module), "");
  site.arm(true);
  for (size_t round = 1; round <= kMaxWorkerFailures + 1; ++round) {
    const std::stop_source source;
    const std::jthread canceller([&] {
      eventually([&] { return site.journal("lingering").size() == round; });
      source.request_stop();
    });
    const auto cancelled = module.run(inputs, {.stop = source.get_token()});
    ASSERT_FALSE(cancelled);
    EXPECT_EQ(cancelled.error().code, ErrorCode::Cancelled);
  }
  const auto late = module.run(
      inputs, {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50)});
  ASSERT_FALSE(late);
  EXPECT_EQ(late.error().code, ErrorCode::TimedOut);
  site.arm(false);
  EXPECT_TRUE(trial_serves(host, module));
  EXPECT_EQ(site.journal("open").size(), 1U);
  EXPECT_EQ(site.log(), "");
}

TEST_F(Isolation, ACheckThatFailsEarnsAWarningHereAndThere) {
  for (const std::string isolation : {"none", "process"}) {
    TrialSite own;
    own.install({.fault = "fail@check"});
    own.configure(formatted(R"("backends": {{"acme": {{"isolation": "{}"}}}})", isolation));
    EXPECT_EQ(fault_of_run(TrialSite::load(own.open())), "");
    EXPECT_THAT(own.log(), AllOf(HasSubstr("acme"), HasSubstr("the trial says no"))) << isolation;
  }
}

TEST_F(Isolation, TheConstantStoreWorksDuringARun) {
  const Module module = TrialSite::load(open("repack@execute", R"("options": {"dynamic": true})"));
  ASSERT_EQ(fault_of_run(module), "");
  site.arm(true);
  for (const int64_t batch : {2, 3, 4}) EXPECT_EQ(fault_of_run(module, batch), "");
  EXPECT_EQ(site.journal("pack").size(), 2U);
  EXPECT_EQ(site.log(), "");
}

TEST_F(Isolation, AWorkerThatCannotReopenCountsAsAFailure) {
  const Host host = open("fail@open");
  const Module module = TrialSite::load(host);
  ASSERT_TRUE(trial_serves(host, module));
  site.arm(true);
  kill(worker_processes().at(0), SIGKILL);
  EXPECT_TRUE(eventually([&] {
    EXPECT_EQ(fault_of_run(module), "");
    return site.log().find("could not restart: the trial says no") != std::string::npos;
  }));
}

TEST_F(Isolation, ACrashOrHangWhileOpeningOrClosingIsSurvived) {
  for (const char* fault : {"segv@open", "segv@patterns", "segv@destroy", "hang@close"}) {
    const Host host = open(fault, R"("timeout_ms": 1500)");
    site.arm(true);
    EXPECT_EQ(fault_of_run(TrialSite::load(host)), "") << fault;
  }
  EXPECT_THAT(site.log(),
              HasSubstr("skipped: it failed to open: its worker was killed by SIGSEGV"));
}

TEST_F(Isolation, AWorkerOutlivesTheThreadThatStartedIt) {
  const Host host = open();
  std::optional<Module> module;
  std::thread([&] { module = TrialSite::load(host); }).join();
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(trial_serves(host, *module));
  EXPECT_EQ(site.journal("open").size(), 1U);
}

TEST_F(Isolation, WorkersAndWhatTheyStartedDieWithAHostThatIsKilled) {
  site.install({.id = "stuck", .fault = "hang@execute"});
  site.install({.id = "parent", .fault = "orphan@open"});
  site.configure(
      R"("backends": {"stuck": {"isolation": "process"}, "parent": {"isolation": "process"}},
                    "use": ["stuck", "parent"])");
  const pid_t host = fork();
  if (host == 0) _exit(fault_of_run(TrialSite::load(site.open())).empty() ? 0 : 1);
  const bool hung = eventually([&] { return !site.journal("hanging").empty(); });
  std::vector<int> processes = child_processes(host);
  kill(host, SIGKILL);
  waitpid(host, nullptr, 0);
  ASSERT_TRUE(hung);
  for (const char* event : {"open", "orphan"}) {
    for (const int pid : site.journal(event)) processes.push_back(pid);
  }
  EXPECT_EQ(processes.size(), 5U) << "two wardens, two workers and an orphan";
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(processes, is_running); }));
}

TEST_F(Isolation, AForkedChildGetsItsOwnWorkerAndLeavesItsParentsAlone) {
  const Host host = open();
  std::optional<Module> module = TrialSite::load(host);
  ASSERT_TRUE(trial_serves(host, *module));
  for (const bool runs : {true, false}) {
    const pid_t child = fork();
    if (child == 0) {
      const bool right = !runs || trial_serves(host, *module);
      module.reset();
      _exit(right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(trial_serves(host, *module));
  }
  EXPECT_EQ(site.journal("open").size(), 2U);
  EXPECT_EQ(site.log(), "");
}

TEST_F(Isolation, APluginThatNeedsANewerCxxRuntimeIsRefusedHereAndRunsThere) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitized worker links the system's C++ runtime";
#endif
  EXPECT_THAT(run_program({"ldd", worker_program()}).out,
              AllOf(HasSubstr("libc.so"), Not(HasSubstr("c++"))));
  site.bundle(site.install({.id = "modern", .build = "trial_on_runtime"}),
              "runtime/libstdc++.so.6");
  EXPECT_THAT(site.info("modern").reason,
              AllOf(HasSubstr("needs version CXXABI_1.3.99 of libstdc++.so.6"),
                    HasSubstr("only up to CXXABI_1.3."), HasSubstr(R"("isolation": "process")")));

  site.install({});
  site.configure(
      R"("use": ["modern", "acme"], "backends": {"acme": {"options": {"only_op": "Relu"}},
                    "modern": {"isolation": "process", "options": {"only_op": "Add"}}})");
  const Module module = TrialSite::load(site.open());
  EXPECT_EQ(fault_of_run(module), "");
  EXPECT_EQ(device_serving(module, "modern"), "trial build 4");
  EXPECT_THAT(site.journal("init"),
              ::testing::UnorderedElementsAre(getpid(), worker_processes().at(0)));
}

TEST_F(Isolation, BlobsAndPackedWeightsCrossIntoAProgramAndBack) {
  open();
  ModelBuilder model;
  model.output(model.node("Add", {model.input("x", {kTrialWidth}), model.weights({kTrialWidth})}));
  const std::string config = site.dir / "deploy.json";
  const std::string program = site.dir / "model.tenon";
  const Finished compiled = run_tenon(
      {"compile", site.dir.write("model.onnx", model.bytes()), "-o", program, "--config", config});
  ASSERT_EQ(compiled.status, 0) << compiled.err;
  ASSERT_EQ(site.journal("pack").size(), 1U);
  const Finished ran = run_tenon({"run", program, "--random-inputs", "--config", config});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(site.journal("init").size(), 2U);
  EXPECT_EQ(site.journal("pack").size(), 1U);
  EXPECT_EQ(site.journal("compile").size(), 1U);
}

}  // namespace
}  // namespace tenon::test
