#include "services/threads.hpp"

#include <omp.h>

#include <algorithm>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "services/fork_watch.hpp"

namespace tenon {
namespace {

struct ParallelLoop {
  size_t items = 0;
  size_t ranges = 0;
  TenonTask task = nullptr;
  void* user = nullptr;
  std::atomic<size_t> next = 0;
};

// ThreadSanitizer cannot see libgomp's barriers, so these show it the order that they give.
#ifdef __SANITIZE_THREAD__
void before_barrier(ParallelLoop& loop) { __tsan_release(&loop); }
void after_barrier(ParallelLoop& loop) { __tsan_acquire(&loop); }
#else
void before_barrier(ParallelLoop& /*loop*/) {}
void after_barrier(ParallelLoop& /*loop*/) {}
#endif

void work_on(ParallelLoop& loop) {
  after_barrier(loop);
  const auto worker = static_cast<size_t>(omp_get_thread_num());
  for (size_t i = loop.next++; i < loop.ranges; i = loop.next++) {
    const size_t each = loop.items / loop.ranges;
    const size_t longer = loop.items % loop.ranges;
    const size_t begin = (i * each) + std::min(i, longer);
    loop.task(loop.user, begin, begin + each + (i < longer ? 1 : 0), worker);
  }
  before_barrier(loop);
}

// On OpenMP, as oneDNN is: two pools that each spin while idle would halve each other's speed.
__attribute__((no_sanitize("thread"))) void run_on_team(ParallelLoop& loop, int threads) {
#pragma omp parallel num_threads(threads)
  work_on(loop);
}

void run_loop(size_t threads, size_t items, size_t grain, TenonTask task, void* user) {
  constexpr size_t kRangesPerThread = 4;  // evens out a thread that starts late
  const size_t ranges = std::min(items / std::max<size_t>(grain, 1), threads * kRangesPerThread);
  if (threads < 2 || ranges < 2 || omp_in_parallel() != 0) {
    if (items > 0) task(user, 0, items, 0);
    return;
  }
  ParallelLoop loop{.items = items, .ranges = ranges, .task = task, .user = user};
  before_barrier(loop);
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
  run_on_team(loop, static_cast<int>(threads));
  after_barrier(loop);
}

}  // namespace

int ThreadBudget::total() const { return ForkWatch::in_forked_child() ? 1 : total_.load(); }

ThreadBudget::Lease::Lease(ThreadBudget& budget) : budget_(budget) {
  const int total = budget.total();
  const int callers = ++budget.callers_;
  const int share = ((total + callers - 1) / callers) - 1;
  int taken = budget.helpers_;
  do {
    helpers_ = std::max(0, std::min(share, total - callers - taken));
  } while (!budget.helpers_.compare_exchange_weak(taken, taken + helpers_));
}

ThreadBudget::Lease::~Lease() {
  budget_.helpers_ -= helpers_;
  --budget_.callers_;
}

ThreadTeam::ThreadTeam(size_t count, ThreadBudget* budget)
    : raw_{sizeof(TenonThreads), this, count, nullptr}, budget_(budget) {
  raw_.parallel_for = [](void* self, size_t items, size_t grain, TenonTask task, void* user) {
    const auto& team = *static_cast<const ThreadTeam*>(self);
    if (team.budget_ == nullptr) {
      run_loop(team.raw_.count, items, grain, task, user);
      return;
    }
    const ThreadBudget::Lease lease(*team.budget_);
    run_loop(std::min(team.raw_.count, lease.count()), items, grain, task, user);
  };
}

}  // namespace tenon
