// The CPUs that a thread may run on, seen past the pinning that OpenMP runtimes do.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>

namespace tenon {

class CpuSet {
 public:
  /// Of a thread, by its id; 0 is the calling one. Empty if it cannot be read.
  static CpuSet of_thread(int id = 0);
  /// Those of the calling thread. Under OMP_PROC_BIND an OpenMP runtime pins the thread that loads
  /// it to one CPU, so the CPUs that such a runtime shares out count too.
  static CpuSet usable();

  int count() const;
  void add(int cpu);
  void add(const CpuSet& other);
  /// Makes it the thread's, unless it is empty.
  void apply(pthread_t thread = pthread_self()) const;

  friend bool operator==(const CpuSet& a, const CpuSet& b);

 private:
  // A machine may have more CPUs than one set holds.
  std::array<cpu_set_t, 8> sets_ = {};
};

/// Undoes any pinning of the calling thread that happens in its lifetime.
class AffinityGuard {
 public:
  AffinityGuard() = default;
  AffinityGuard(const AffinityGuard&) = delete;
  AffinityGuard& operator=(const AffinityGuard&) = delete;
  ~AffinityGuard();

 private:
  CpuSet before_ = CpuSet::of_thread();
};

}  // namespace tenon
