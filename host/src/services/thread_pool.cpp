#include "services/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "platform/affinity.hpp"

namespace tenon {
namespace {

using PoolClock = std::chrono::steady_clock;

/// Long enough to bridge two steps of a run, or two runs; far shorter than a time slice.
constexpr std::chrono::microseconds kSpinTime(100);
/// After a thread could not be made.
constexpr std::chrono::seconds kRetryTime(1);

void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

/// Where one thread waits for another.
class Waiter {
 public:
  /// It spins again after each waking: a helper that woke too late for one offer is then in time
  /// for the next.
  template <class Condition>
  void wait_until(const Condition& holds) {
    while (!holds() && !spin_until(holds)) {
      asleep_ = 1;
      if (!holds()) futex(FUTEX_WAIT_PRIVATE);
      asleep_ = 0;
    }
  }

  /// Call it after making the condition hold.
  void wake() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  template <class Condition>
  static bool spin_until(const Condition& holds) {
    const auto deadline = PoolClock::now() + kSpinTime;
    do {
      for (int i = 0; i < 16; ++i) {
        if (holds()) return true;
        relax_cpu();
      }
    } while (PoolClock::now() < deadline);
    return false;
  }

  // std::atomic::wait keeps a table for the process, which a fork can leave inconsistent.
  void futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr, nullptr, 0); }

  std::atomic<uint32_t> asleep_ = 0;
};

/// One thread, which one caller at a time holds. It is never destroyed.
class alignas(64) Helper {
 public:
  /// Held by the caller. Null if no thread can be made.
  static Helper* start() {
    std::unique_ptr<Helper> helper(new (std::nothrow) Helper);
    if (!helper) return nullptr;

    // Signals for the process go to the application's own threads.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread = {};
    const int failure = pthread_create(
        &thread, nullptr, [](void* self) -> void* { static_cast<Helper*>(self)->serve(); },
        helper.get());
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (failure != 0) return nullptr;
    // A caller that is pinned must not pass that on to a thread that serves the whole process.
    CpuSet cpus = CpuSet::usable();
    cpus.add(CpuSet::of_thread(getpid()));
    cpus.apply(thread);
    pthread_setname_np(thread, "tenon-helper");
    pthread_detach(thread);
    return helper.release();
  }

  bool try_hold() {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  }

  void offer(SharedWork work, void* user, size_t worker) {
    work_ = work;
    user_ = user;
    worker_ = worker;
    phase_ = Phase::Offered;
    own_thread_.wake();
  }

  void withdraw_offer() {
    Phase offered = Phase::Offered;
    phase_.compare_exchange_strong(offered, Phase::Idle);
  }

  void wait_and_release() {
    caller_.wait_until([this] { return phase_ == Phase::Idle; });
    held_.store(false, std::memory_order_release);
  }

  /// In the pool's list, and in the list of those that its caller holds.
  Helper* next = nullptr;
  Helper* next_held = nullptr;

 private:
  enum class Phase { Idle, Offered, Working };

  [[noreturn]] void serve() {
    for (;;) {
      own_thread_.wait_until([this] { return phase_ == Phase::Offered; });
      Phase offered = Phase::Offered;
      if (!phase_.compare_exchange_strong(offered, Phase::Working)) continue;
      work_(user_, worker_);
      phase_ = Phase::Idle;
      caller_.wake();
    }
  }

  std::atomic<bool> held_ = true;
  std::atomic<Phase> phase_ = Phase::Idle;
  Waiter own_thread_;
  Waiter caller_;
  SharedWork work_ = nullptr;
  void* user_ = nullptr;
  size_t worker_ = 0;
};

struct HelperPool {
  std::atomic<Helper*> first = nullptr;
  std::atomic<size_t> size = 0;
  /// By all callers at this moment. The pool never grows past it.
  std::atomic<size_t> wanted = 0;
  std::atomic<PoolClock::time_point> next_attempt = PoolClock::time_point();
};

constinit HelperPool helper_pool;

// No thread comes along into a forked child, which starts afresh.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&helper_pool); });

Helper* add_helper() {
  size_t size = helper_pool.size;
  if (size >= helper_pool.wanted || PoolClock::now() < helper_pool.next_attempt.load() ||
      !helper_pool.size.compare_exchange_strong(size, size + 1)) {
    return nullptr;
  }
  Helper* helper = Helper::start();
  if (helper == nullptr) {
    helper_pool.next_attempt = PoolClock::now() + kRetryTime;
    --helper_pool.size;
    return nullptr;
  }
  helper->next = helper_pool.first;
  while (!helper_pool.first.compare_exchange_weak(helper->next, helper)) relax_cpu();
  return helper;
}

/// The helpers that one caller holds.
class Offers {
 public:
  Offers(size_t count, SharedWork work, void* user) : count_(count) {
    helper_pool.wanted += count;
    // Always in one order, so that a worker finds the data that it left in its cache.
    Helper* candidate = helper_pool.first;
    for (size_t worker = 1; worker <= count; ++worker) {
      while (candidate != nullptr && !candidate->try_hold()) candidate = candidate->next;
      Helper* helper = candidate == nullptr ? add_helper() : candidate;
      if (helper == nullptr) break;
      helper->next_held = std::exchange(held_, helper);
      helper->offer(work, user, worker);
    }
  }
  Offers(const Offers&) = delete;
  Offers& operator=(const Offers&) = delete;
  ~Offers() {
    for (Helper* helper = held_; helper != nullptr; helper = helper->next_held) {
      helper->withdraw_offer();
    }
    while (held_ != nullptr) std::exchange(held_, held_->next_held)->wait_and_release();
    helper_pool.wanted -= count_;
  }

 private:
  size_t count_;
  Helper* held_ = nullptr;
};

}  // namespace

void share_work(size_t helpers, SharedWork work, void* user) {
  const Offers offers(helpers, work, user);
  work(user, 0);
}

}  // namespace tenon
