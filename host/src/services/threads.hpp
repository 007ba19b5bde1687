// One thread budget for all of a host's runs.
#pragma once

#include <tenon/plugin_abi.h>

#include <atomic>
#include <cstdint>

namespace tenon {

/// Callers always work; the budget is for the threads that help them. Concurrent callers get equal
/// shares of it.
class ThreadBudget {
 public:
  class Lease {
   public:
    explicit Lease(ThreadBudget& budget);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// The caller included.
    size_t count() const { return static_cast<size_t>(helpers_) + 1; }

   private:
    ThreadBudget& budget_;
    int helpers_ = 0;
  };

  void set_total(int total) { total_ = total; }
  int total() const { return total_; }

 private:
  std::atomic<int> total_ = 1;
  /// Callers in the high half and their helpers in the low, so that a lease is one exchange.
  std::atomic<int64_t> in_use_ = 0;
};

/// The ABI's parallel_for over `count` threads. It must not move while a backend holds it.
class ThreadTeam {
 public:
  /// With a `budget`, each loop takes its own lease; otherwise the caller holds one.
  explicit ThreadTeam(size_t count, ThreadBudget* budget = nullptr);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam() = default;

  const TenonThreads* raw() const { return &raw_; }

 private:
  TenonThreads raw_;
  ThreadBudget* budget_;
};

}  // namespace tenon
