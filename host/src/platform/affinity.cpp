#include "platform/affinity.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "platform/library.hpp"

namespace tenon {
namespace {

bool openmp_pins_threads() {
  constexpr std::array kVariables = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                     "KMP_AFFINITY"};
  return std::ranges::any_of(kVariables, [](const char* name) { return getenv(name) != nullptr; });
}

void add_openmp_places(void* runtime, CpuSet& cpus) {
  const auto count_places = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto count_cpus = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list_cpus =
      reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  if (count_places == nullptr || count_cpus == nullptr || list_cpus == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> ids(static_cast<size_t>(std::max(0, count_cpus(place))));
    list_cpus(place, ids.data());
    for (const int id : ids) cpus.add(id);
  }
}

}  // namespace

CpuSet CpuSet::of_thread(int id) {
  CpuSet cpus;
  return sched_getaffinity(id, sizeof(cpus.sets_), cpus.sets_.data()) == 0 ? cpus : CpuSet();
}

CpuSet CpuSet::usable() {
  CpuSet cpus = of_thread();
  if (!openmp_pins_threads()) return cpus;
  const AffinityGuard guard;  // LLVM's runtime pins the first thread that asks it anything
  // Python loads them privately, and wheels rename them, so no symbol or soname finds them all.
  for (const std::string& path : loaded_libraries()) {
    if (!is_openmp_runtime(path)) continue;
    void* runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) continue;
    add_openmp_places(runtime, cpus);
    dlclose(runtime);
  }
  return cpus;
}

int CpuSet::count() const { return CPU_COUNT_S(sizeof(sets_), sets_.data()); }

void CpuSet::add(int cpu) { CPU_SET_S(static_cast<size_t>(cpu), sizeof(sets_), sets_.data()); }

void CpuSet::add(const CpuSet& other) {
  CPU_OR_S(sizeof(sets_), sets_.data(), sets_.data(), other.sets_.data());
}

void CpuSet::apply(pthread_t thread) const {
  if (count() > 0) pthread_setaffinity_np(thread, sizeof(sets_), sets_.data());
}

bool operator==(const CpuSet& a, const CpuSet& b) {
  return CPU_EQUAL_S(sizeof(a.sets_), a.sets_.data(), b.sets_.data());
}

AffinityGuard::~AffinityGuard() {
  if (CpuSet::of_thread() != before_) before_.apply();
}

}  // namespace tenon
