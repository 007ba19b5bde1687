#include "services/threads.hpp"

#include <algorithm>

#include "services/thread_pool.hpp"

namespace tenon {
namespace {

struct ParallelLoop {
  size_t items = 0;
  size_t ranges = 0;
  TenonTask task = nullptr;
  void* user = nullptr;
  std::atomic<size_t> next = 0;
};

thread_local bool inside_loop = false;

void work_on(void* shared, size_t worker) {
  ParallelLoop& loop = *static_cast<ParallelLoop*>(shared);
  const size_t each = loop.items / loop.ranges;
  const size_t longer = loop.items % loop.ranges;
  inside_loop = true;
  for (size_t i = loop.next++; i < loop.ranges; i = loop.next++) {
    const size_t begin = (i * each) + std::min(i, longer);
    loop.task(loop.user, begin, begin + each + (i < longer ? 1 : 0), worker);
  }
  inside_loop = false;
}

void run_loop(size_t threads, size_t items, size_t grain, TenonTask task, void* user) {
  constexpr size_t kRangesPerThread = 4;  // evens out a thread that starts late
  const size_t ranges = std::min(items / std::max<size_t>(grain, 1), threads * kRangesPerThread);
  if (threads < 2 || ranges < 2 || inside_loop) {
    if (items > 0) task(user, 0, items, 0);
    return;
  }
  ParallelLoop loop{.items = items, .ranges = ranges, .task = task, .user = user};
  share_work(std::min(threads, ranges) - 1, work_on, &loop);
}

constexpr int64_t kOneCaller = int64_t{1} << 32;

}  // namespace

ThreadBudget::Lease::Lease(ThreadBudget& budget) : budget_(budget) {
  const int total = budget.total();
  int64_t in_use = budget.in_use_.load(std::memory_order_relaxed);
  do {
    const auto callers = static_cast<int>(in_use / kOneCaller) + 1;
    const auto taken = static_cast<int>(in_use % kOneCaller);
    const int share = callers == 1 ? total : (total + callers - 1) / callers;
    helpers_ = std::max(0, std::min(share - 1, total - callers - taken));
  } while (!budget.in_use_.compare_exchange_weak(in_use, in_use + kOneCaller + helpers_));
}

ThreadBudget::Lease::~Lease() { budget_.in_use_ -= kOneCaller + helpers_; }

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
