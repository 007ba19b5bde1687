#include "monitoring.hpp"

namespace tenon::python {
namespace {

nb::list list_of_texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_str(text));
  return list;
}

}  // namespace

nb::tuple describe_counters(const Counters& counters) {
  nb::list backends;
  for (const BackendCounters& each : counters.backends) {
    backends.append(nb::make_tuple(to_str(each.id), to_str(each.version), each.calls,
                                   std::chrono::duration<double>(each.time).count(), each.fallbacks,
                                   each.worker_restarts));
  }
  return nb::make_tuple(counters.runs, counters.failures, counters.stopped, counters.fallbacks,
                        counters.worker_restarts, counters.plan_hits, counters.plan_misses,
                        backends);
}

nb::list describe_states(const std::vector<BackendState>& states) {
  nb::list rows;
  for (const BackendState& each : states) {
    rows.append(nb::make_tuple(to_str(each.id), to_str(each.version), each.serving,
                               to_str(each.reason), each.isolated, list_of_texts(each.nodes)));
  }
  return rows;
}

nb::tuple describe_reload(const ReloadReport& report) {
  return nb::make_tuple(report.model_changed, list_of_texts(report.changes), report.canary_cases,
                        list_of_texts(report.notes));
}

}  // namespace tenon::python
