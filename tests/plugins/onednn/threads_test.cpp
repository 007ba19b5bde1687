#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <thread>

#include "harness.hpp"
#include "platform/affinity.hpp"
#include "platform/machine.hpp"

namespace tenon::test {
namespace {

/// Has both the plugin's own kernels and oneDNN's.
Network mixed_network() {
  Network net;
  ValueId x = net.node("Relu", {net.conv(net.random({2, 16, 40, 40}), {32, 16, 3, 3}, 1, 1)});
  x = net.node("LRN", {net.conv(x, {32, 16, 3, 3}, 2, 1, 2)}, {integer("size", 3)});
  net.output(net.node("MaxPool", {x}, {ints("kernel_shape", {2, 2})}));
  return net;
}

ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// With no helper yet, and with an OpenMP runtime that reads the environment afresh.
void in_new_process(const std::function<void()>& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    alarm(120);
    // ThreadSanitizer starts a thread of its own along with the first.
    std::thread([] {}).join();
    test();
    std::fflush(stdout);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

TEST(Threads, ARunUsesTheHostsHelpersUpToItsLimitAndNoTeamOfOpenMp) {
  in_new_process([] {
    omp_set_num_threads(7);
    const Network net = mixed_network();
    const Tensor expected = reference_for(net)[0];
    const ptrdiff_t at_first = threads_in_process();
    for (const int limit : {1, 2, 9}) {
      for (const char* family : {"convolutions=own", "convolutions=onednn"}) {
        const Host host = host_with("onednn", {family, "threads=" + std::to_string(limit)}, 4);
        EXPECT_TRUE(same_answer(run_on(host, net).outputs[0], expected));
        EXPECT_EQ(threads_in_process() - at_first + 1, std::min(limit, 4));
      }
    }
    EXPECT_EQ(omp_get_max_threads(), 7);
  });
}

TEST(Threads, TheLimitMayChangeBetweenRunsAndOneDnnKeepsItsFastKernels) {
  const Network net = mixed_network();
  const Host host = host_with("onednn", {"convolutions=onednn"}, 4);
  const Module module = Module::load(host, net.program()).get();
  const Tensor expected = reference_for(net)[0];
  host.start_trace();
  for (const int64_t limit : {1, 3, 0}) {
    ASSERT_OK(module.set_option("onednn", "threads", limit));
    EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected));
  }
  const char* step = kUsesOnednnsConvolutions ? "dnnl_convolution" : "winograd_4x4";
  EXPECT_THAT(host.stop_trace(),
              ::testing::AllOf(HasSubstr(step), ::testing::Not(HasSubstr("dnnl_reference"))));
}

TEST(Threads, ConcurrentRunsShareOneModule) {
  const Network net = mixed_network();
  const Module module = Module::load(host_with("onednn", {}, 3), net.program()).get();
  const Tensor expected = reference_for(net)[0];
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 10; ++i) {
        EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected));
      }
    });
  }
}

TEST(OpenMp, AnApplicationThatItHasPinnedKeepsItsBudget) {
  // In the new process this code runs again, already pinned.
  setenv("TENON_TEST_CPUS", std::to_string(CpuSet::of_thread().count()).c_str(), 0);
  setenv("OMP_PROC_BIND", "true", 1);
  in_new_process([] {
    const int cpus = std::stoi(environment_variable("TENON_TEST_CPUS"));
    ASSERT_EQ(CpuSet::of_thread().count(), 1);
    EXPECT_EQ(CpuSet::usable().count(), cpus);
    EXPECT_EQ(usable_cpus(), cgroup_cpu_quota() > 0 ? std::min(cpus, cgroup_cpu_quota()) : cpus);
    checked_on(host_with("onednn"), mixed_network());
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      const int id = std::stoi(task.path().filename());
      EXPECT_EQ(CpuSet::of_thread(id).count(), id == getpid() ? 1 : cpus);
    }
  });
  unsetenv("OMP_PROC_BIND");
  unsetenv("TENON_TEST_CPUS");
}

// The sanitizers' own allocators can be left locked by a fork.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(OpenMp, AChildOfAnApplicationThatHasUsedItRunsOnAllOfItsBudget) {
  in_new_process([] {
    int members = 0;
#pragma omp parallel num_threads(3) reduction(+ : members)
    ++members;
    ASSERT_EQ(members, 3);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      checked_on(host_with("onednn", {"convolutions=onednn"}, 3), mixed_network());
      _exit(!::testing::Test::HasFailure() && threads_in_process() == 3 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}
#endif

}  // namespace
}  // namespace tenon::test
