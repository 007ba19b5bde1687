#include "services/threads.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "platform/affinity.hpp"
#include "platform/machine.hpp"
#include "support/files.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

using LoopBody = std::function<void(size_t item, size_t worker)>;

void for_each_item(const ThreadTeam& team, size_t items, LoopBody body) {
  const TenonTask task = [](void* user, size_t begin, size_t end, size_t worker) {
    for (size_t item = begin; item < end; ++item) (*static_cast<LoopBody*>(user))(item, worker);
  };
  team.raw()->parallel_for(team.raw()->self, items, 1, task, &body);
}

/// Returns only once `count` threads are inside one loop together.
void meet(size_t count, const LoopBody& body = [](size_t, size_t) {}) {
  std::atomic<size_t> arrived = 0;
  for_each_item(ThreadTeam(count), count, [&](size_t item, size_t worker) {
    body(item, worker);
    ++arrived;
    while (arrived < count) usleep(100);
  });
}

bool sums_right(const ThreadTeam& team) {
  std::atomic<size_t> sum = 0;
  for_each_item(team, 100, [&](size_t item, size_t /*worker*/) { sum += item; });
  return sum == 4950;
}

std::vector<std::filesystem::path> helper_threads() {
  std::vector<std::filesystem::path> helpers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (read_file(task.path() / "comm") == "tenon-helper\n") helpers.push_back(task.path());
  }
  return helpers;
}

/// The pool belongs to the process, so a test that counts or hinders its threads gets a new one.
void in_new_process(const std::function<void()>& test) {
  // Under an emulator GoogleTest can only fork, which serves since ctest runs each test apart.
  GTEST_FLAG_SET(death_test_style, emulator_command().empty() ? "threadsafe" : "fast");
  const auto run = [&] {
    alarm(120);
    test();
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

TEST(ThreadPool, ThreadsThatWorkTogetherHaveTheirOwnNumbers) {
  std::vector<std::atomic<int>> seen(4);
  meet(seen.size(), [&](size_t /*item*/, size_t worker) { ++seen.at(worker); });
  for (const std::atomic<int>& count : seen) EXPECT_EQ(count, 1);
}

TEST(ThreadPool, ALoopInsideALoopRunsOnItsOwnThread) {
  meet(2, [](size_t /*item*/, size_t /*worker*/) {
    const std::thread::id outer = std::this_thread::get_id();
    for_each_item(ThreadTeam(4), 16, [&](size_t /*item*/, size_t worker) {
      EXPECT_EQ(worker, 0U);
      EXPECT_EQ(std::this_thread::get_id(), outer);
    });
  });
}

TEST(ThreadPool, ThirtyTwoCallersShareTheHelpersOfOneBudget) {
  in_new_process([] {
    ThreadBudget budget;
    budget.set_total(8);
    const ThreadTeam team(8, &budget);
    std::latch finished(32);
    std::vector<std::jthread> callers(32);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 200; ++i) EXPECT_TRUE(sums_right(team));
        finished.count_down();
      });
    }
    finished.wait();
    EXPECT_GE(helper_threads().size(), 1U);
    EXPECT_LE(helper_threads().size(), 7U);
  });
}

TEST(ThreadPool, ACallerNeverWaitsForAHelperThatHasNotBegun) {
  in_new_process([] {
    static std::atomic<bool> stuck = false;
    std::signal(SIGPROF, [](int /*signal*/) {
      for (stuck = true;;) pause();
    });
    pthread_t helper = {};
    meet(2, [&](size_t /*item*/, size_t worker) {
      if (worker == 1) helper = pthread_self();
    });
    pthread_kill(helper, SIGPROF);
    ASSERT_TRUE(eventually([] { return stuck.load(); }));
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(sums_right(ThreadTeam(2)));
  });
}

TEST(ThreadPool, IdleHelpersSleep) {
  meet(3);
  ASSERT_GE(helper_threads().size(), 2U);
  for (const std::filesystem::path& helper : helper_threads()) {
    // The status counts each time that a thread has left a CPU.
    const auto switches = [&] {
      const std::string status = read_file(helper / "status");
      return status.find("(sleeping)") == std::string::npos
                 ? std::string()
                 : status.substr(status.find("voluntary_ctxt_switches"));
    };
    EXPECT_TRUE(eventually([&] {
      const std::string before = switches();
      usleep(20'000);
      return !before.empty() && before == switches();
    }));
  }
}

TEST(ThreadPool, AHelperDoesNotInheritItsCallersPinning) {
  in_new_process([] {
    const CpuSet all = CpuSet::of_thread();
    std::jthread([&] {
      CpuSet one;
      one.add(sched_getcpu());
      one.apply();
      meet(2, [&](size_t /*item*/, size_t worker) {
        EXPECT_TRUE(CpuSet::of_thread() == (worker == 0 ? one : all));
      });
    }).join();
  });
}

// The sanitizers themselves end the process in these two.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(ThreadPool, WorkGoesOnWithFewerThreadsUntilMoreCanBeMade) {
  in_new_process([] {
    const auto set_stack_size = [](size_t bytes) {
      pthread_attr_t defaults;
      pthread_attr_init(&defaults);
      pthread_attr_setstacksize(&defaults, bytes);
      pthread_setattr_default_np(&defaults);
      pthread_attr_destroy(&defaults);
    };
    meet(2);
    set_stack_size(size_t{1} << 60U);
    EXPECT_TRUE(sums_right(ThreadTeam(4)));
    EXPECT_EQ(helper_threads().size(), 1U);
    set_stack_size(size_t{1} << 20U);
    EXPECT_TRUE(
        eventually([] { return sums_right(ThreadTeam(4)) && helper_threads().size() == 3; }));
  });
}

TEST(ThreadPool, AForkedChildHasAllOfItsThreads) {
  ThreadBudget budget;
  budget.set_total(3);
  meet(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    meet(3);
    _exit(ThreadBudget::Lease(budget).count() == 3 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace tenon::test
