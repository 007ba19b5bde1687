#include <thread>

#include "echo_host.hpp"
#include "services/threads.hpp"

namespace tenon::test {
namespace {

class Sharing : public EchoHost {
 protected:
  void run_on_threads(const LoadBackendOptionsMap::Options& options) {
    const Module module = Module::load(open(), relu(), echo_options(options)).get();
    std::vector<std::jthread> threads(4);
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, own = static_cast<float>(i)] {
        for (int round = 0; round < 200; ++round)
          EXPECT_THAT(answer(module, {-1, own}), ElementsAre(0, own));
      });
    }
  }
};

TEST_F(Sharing, ConcurrentRunsGetADelegateEach) {
  run_on_threads({{"meet", 4}});
  EXPECT_EQ(logged("echo: init"), 4U);
}

TEST_F(Sharing, AReentrantDelegateServesAllAtOnce) {
  run_on_threads({{"meet", 4}, {"sharing", "reentrant"}});
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST_F(Sharing, RunsQueueForACappedDelegate) {
  run_on_threads({{"sharing", "single"}});
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST(ThreadBudget, ConcurrentCallersShareItAndAlwaysWork) {
  ThreadBudget budget;
  budget.set_total(8);
  auto first = std::make_unique<ThreadBudget::Lease>(budget);
  EXPECT_EQ(first->count(), 8U);
  auto second = std::make_unique<ThreadBudget::Lease>(budget);
  EXPECT_EQ(second->count(), 1U);
  for (auto* lease : {&first, &second}) {
    lease->reset();
    *lease = std::make_unique<ThreadBudget::Lease>(budget);
    EXPECT_EQ((*lease)->count(), 4U);
  }
}

TEST(ThreadBudget, ParallelForCoversEachItemOnceInRangesOfTheGrain) {
  const ThreadTeam team(3);
  for (const size_t items : {0, 1, 9, 10, 1001}) {
    std::vector<int> visits(items);
    const TenonTask visit = [](void* user, size_t begin, size_t end, size_t worker) {
      auto& counts = *static_cast<std::vector<int>*>(user);
      EXPECT_LT(worker, 3U);
      EXPECT_GE(end - begin, std::min<size_t>(5, counts.size()));
      for (size_t i = begin; i < end; ++i) ++counts[i];
    };
    team.raw()->parallel_for(team.raw()->self, items, 5, visit, &visits);
    EXPECT_EQ(visits, std::vector<int>(items, 1));
  }
}

}  // namespace
}  // namespace tenon::test
