#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <random>
#include <thread>

#include "base/text.hpp"
#include "platform/machine.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

/// Another process that wants a whole CPU.
class BusyNeighbour {
 public:
  BusyNeighbour() : id_(fork()) {
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) getppid();
  }
  BusyNeighbour(const BusyNeighbour&) = delete;
  BusyNeighbour& operator=(const BusyNeighbour&) = delete;
  ~BusyNeighbour() {
    if (id_ > 0 && kill(id_, SIGKILL) == 0) waitpid(id_, nullptr, 0);
  }

 private:
  pid_t id_;
};

/// Four threads run one model, whose Add is isolated and whose Relu is not, while workers are
/// killed, both libraries replaced and runs stopped. TENON_SOAK=full makes it ten times as long.
class Soak : public ::testing::Test {
 protected:
  void SetUp() override {
    install(1);
    site.configure(R"("threads": 2, "backends": {
        "apart": {"isolation": "process", "options": {"only_op": "Add"}},
        "here": {"options": {"only_op": "Relu"}}})");
    host = site.open();
    module = TrialSite::load(*host);
  }

  void install(int build) const {
    for (const char* id : {"apart", "here"}) {
      site.install({.id = id, .build = build == 1 ? "trial" : "trial_second"});
    }
  }

  void keep_running(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      int run = started;
      if (run >= allowed || !started.compare_exchange_strong(run, run + 1)) {
        usleep(200);
        continue;
      }
      if (run % 4 == 0) run_and_stop(run);
      EXPECT_EQ(fault_of_run(*module, 1 + (run % 5), run), "") << "run " << run;
      ++finished;
    }
  }

  /// By a token or a deadline, before, during or after the run.
  void run_and_stop(int run) {
    const std::chrono::microseconds delay(run * 37 % 600);
    const bool by_token = run % 8 == 0;
    const std::stop_source source;
    RunOptions options;
    std::jthread canceller;
    if (by_token) {
      options.stop = source.get_token();
      canceller = std::jthread([&] {
        std::this_thread::sleep_for(delay);
        source.request_stop();
      });
    } else {
      options.deadline = std::chrono::steady_clock::now() + delay;
    }
    const Tensor input = random_tensor({2, kTrialWidth}, run);
    const auto outputs = module->run(std::span(&input, 1), options);
    if (outputs) {
      EXPECT_TRUE(same_answer(outputs->at(0), module->run(std::span(&input, 1))->at(0), 0));
      return;
    }
    ++stopped;
    EXPECT_EQ(outputs.error().code, by_token ? ErrorCode::Cancelled : ErrorCode::TimedOut)
        << outputs.error().message;
  }

  /// Waits out any back-off, so that each kill hits a worker that is serving.
  int serving_worker() {
    const auto restarted = [&] {
      for (int i = 0; i < 2; ++i) EXPECT_EQ(fault_of_run(*module), "");
      const std::vector<int> workers = worker_processes();
      const std::vector<int> opened = site.journal("open");
      const auto latest =
          std::find_first_of(opened.rbegin(), opened.rend(), workers.begin(), workers.end());
      worker = latest == opened.rend() || *latest == killed ? 0 : *latest;
      return worker != 0;
    };
    return eventually(restarted) ? worker : 0;
  }

  BusyNeighbour neighbour;
  TrialSite site;
  std::optional<Host> host;
  std::optional<Module> module;
  std::atomic<int> allowed = 0;
  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;
  std::atomic<int> stopped = 0;
  int worker = 0;
  int killed = 0;
};

TEST_F(Soak, KillsSwapsAndStopsAtRandomMomentsLoseNoRun) {
  const int runs = environment_variable("TENON_SOAK") == "full" ? 10'000 : 1'000;
  std::mt19937 random(9);
  std::multimap<int, bool> events;  // from the run at which it happens, to whether it is a kill
  for (int i = 0; i < runs / 50; ++i) events.emplace(random() % (runs - 50), i % 2 == 0);

  std::vector<std::jthread> runners(4);
  for (auto& runner : runners)
    runner = std::jthread([&](const std::stop_token& stop) { keep_running(stop); });
  int build = 1;
  for (const auto& [moment, is_kill] : events) {
    allowed = std::max(allowed.load(), moment);
    ASSERT_TRUE(eventually([&] { return started >= allowed; }));
    const int victim = is_kill ? serving_worker() : 0;
    if (!is_kill) install(build = 3 - build);
    if (!is_kill) {
      ASSERT_OK(host->rescan());
    }
    allowed += 40;  // so that runs are in flight when it happens
    usleep(random() % 1500);
    if (is_kill) {
      ASSERT_NE(victim, 0) << site.log();
      ASSERT_EQ(kill(killed = victim, SIGKILL), 0);
      continue;
    }
    ASSERT_OK(module->reload());
    for (const char* id : {"apart", "here"}) {
      ASSERT_EQ(device_serving(*module, id), formatted("trial build {}", build));
    }
  }
  allowed = std::max(allowed.load(), runs);
  EXPECT_TRUE(eventually([&] { return finished == allowed; }));
  EXPECT_GT(stopped, 0);
  EXPECT_THAT(site.log(), HasSubstr("SIGKILL"));
  EXPECT_THAT(site.log(), ::testing::Not(HasSubstr("set aside")));
}

}  // namespace
}  // namespace tenon::test
