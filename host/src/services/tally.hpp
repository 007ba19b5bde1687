// The counters of a method or a module.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <tenon/monitoring.hpp>

namespace tenon {

/// How often a backend's worker was started again. It outlives the backend.
struct RestartCount {
  std::atomic<uint64_t> restarts = 0;
  std::atomic<bool> closed = false;
};

/// Safe to use from any thread. Counting takes no lock, and counts in the parent too.
class Tally {
 public:
  enum class Event { Run, Failure, Stop, Fallback, PlanHit, PlanMiss };

  /// One version of one backend.
  class Row {
   public:
    void add_call(int64_t nanoseconds);
    void add_fallback();

   private:
    friend class Tally;

    /// The two names, and the restarts of workers that have closed.
    BackendCounters settled_;
    /// Each with its count when it was first seen.
    std::vector<std::pair<std::shared_ptr<const RestartCount>, uint64_t>> workers_;
    std::atomic<uint64_t> calls_ = 0;
    std::atomic<int64_t> nanoseconds_ = 0;
    std::atomic<uint64_t> fallbacks_ = 0;
    Row* parent_ = nullptr;
  };

  explicit Tally(std::shared_ptr<Tally> parent = {}) : parent_(std::move(parent)) {}

  void add(Event event);
  /// Lives as long as the tally. `worker` is null for a backend in this process.
  Row& row(const std::string& id, const std::string& version,
           const std::shared_ptr<const RestartCount>& worker);
  Counters read() const;

 private:
  std::shared_ptr<Tally> parent_;
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Event::PlanMiss) + 1> events_ = {};
  mutable std::mutex mutex_;
  std::deque<Row> rows_;
};

}  // namespace tenon
