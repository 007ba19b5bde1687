#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "platform/machine.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

std::string isolation_section(std::string_view isolation) {
  return formatted(R"("backends": {{"acme": {{"isolation": "{}"}}}})", isolation);
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

class UnderLoad : public ::testing::TestWithParam<std::string> {
 protected:
  TrialSite site;
};

TEST_P(UnderLoad, EightThreadsOnOneModuleOrSeveralGetRightAnswersWithinTheBudget) {
  constexpr int kCallers = 8;
  constexpr int kBudget = 3;
  site.install({.fault = "dawdle@execute"});
  site.configure(formatted(R"({}, "threads": {})", isolation_section(GetParam()), kBudget));
  for (const bool shared : {true, false}) {
    const Host host = site.open();
    const Module common = TrialSite::load(host);
    on_threads(kCallers, [&](int thread) {
      const Module module = shared ? common : TrialSite::load(host);
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(fault_of_run(module, 1 + (i % 3), (thread * 100) + i), "");
    });
  }
  EXPECT_THAT(site.journal("most_threads"),
              ::testing::AllOf(::testing::SizeIs(2), ::testing::Each(::testing::Gt(1)),
                               ::testing::Each(::testing::Lt(kCallers + kBudget))));
  EXPECT_EQ(site.log(), "");
}

TEST_P(UnderLoad, AModuleOutlivesItsHostHandle) {
  site.install({});
  site.configure(isolation_section(GetParam()));
  const Module module = TrialSite::load(site.open());
  EXPECT_EQ(fault_of_run(module), "");
  ASSERT_OK(module.reload());
  EXPECT_EQ(device_serving(module), "trial build 1");
}

TEST_P(UnderLoad, AFailureOrExceptionInAnyCallReleasesAllThatWasAcquired) {
  site.install({.build = "trial_throwing"});
  site.configure(isolation_section(GetParam()) + R"(, "use": ["acme"], "fallback": false)");
  const Program program = add_relu_model();
  const size_t descriptors = count_entries("/proc/self/fd");
  for (const std::string call : {"open", "describe", "patterns", "check", "compile", "init",
                                 "execute", "destroy", "close"}) {
    for (const std::string kind : {"fail", "throw"}) {
      const bool returns_nothing = call == "destroy" || call == "close";
      if (returns_nothing && kind == "fail") continue;
      const std::string fault = formatted("{}@{}", kind, call);
      SCOPED_TRACE(fault);
      LoadBackendOptionsMap options;
      options.set("acme", "fault", fault);
      {
        const auto module = Module::load(site.open(), program, options);
        const std::string error = module ? fault_of_run(*module) : module.error().message;
        EXPECT_EQ(error.find("the trial") == std::string::npos, returns_nothing) << error;
      }
      EXPECT_EQ(site.journal("open").size(), site.journal("close").size());
      EXPECT_EQ(site.journal("init").size(), site.journal("destroy").size());
      EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
      EXPECT_THAT(child_processes(getpid()), ::testing::IsEmpty());
    }
  }
}

TEST_P(UnderLoad, AChildForkedAtAnyMomentGetsARightAnswerOrAClearError) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizers' own allocators can be left locked by a fork";
#endif
  site.install({.fault = "dawdle@execute"});
  site.configure(isolation_section(GetParam()) + R"(, "threads": 2)");
  const Host host = site.open();
  std::optional<Module> module = TrialSite::load(host);
  ASSERT_EQ(fault_of_run(*module), "");
  const std::jthread busy([&](const std::stop_token& stop) {
    for (int64_t i = 0; !stop.stop_requested(); ++i) {
      EXPECT_EQ(fault_of_run(*module, 1 + (i % 50)), "");
      usleep(3000);
    }
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);
      const std::string fault = fault_of_run(*module);
      module.reset();
      _exit(fault.empty() || fault.find("was forked") != std::string::npos ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Isolation, UnderLoad, ::testing::Values("none", "process"),
                         [](const auto& test) { return test.param; });

TEST(Cycles, AThousandOfOpenLoadRunAndCloseLeakNothing) {
  TrialSite here;
  TrialSite apart;
  for (const TrialSite* site : {&here, &apart}) site->install({});
  here.configure(R"("threads": 1)");
  apart.configure(isolation_section("process") + R"(, "threads": 1)");
  const auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i) {
      ASSERT_EQ(fault_of_run(TrialSite::load((i % 10 == 0 ? apart : here).open())), "");
    }
  };
  const auto held = [] {
    return std::tuple(count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                      child_processes(getpid()), read_file("/proc/self/maps").find("memfd:tenon"));
  };
  cycle(20);
  const auto before = held();
  const size_t heap = mallinfo2().uordblks;
  cycle(1000);
  EXPECT_EQ(held(), before);
  // Under the smallest block a cycle. Under ASan this reads 0, and its own leak check stands in.
  EXPECT_LE(mallinfo2().uordblks, heap + (16 * 1000));
}

}  // namespace
}  // namespace tenon::test
