#include <algorithm>

#include "server/reports.hpp"

namespace tenon::server {
namespace {

void add_module(MetricsText& out, const std::string& name, const Module& module) {
  const Counters counters = module.counters();
  MetricsText::Labels labels = {{"model", name}};
  const auto count = [&](std::string_view family, auto value, std::string_view help) {
    out.add({family, "counter", help}, labels, static_cast<double>(value));
  };
  count("tenon_runs_total", counters.runs, "Runs that have ended. A batch is one run.");
  count("tenon_run_failures_total", counters.failures, "Runs that failed.");
  count("tenon_runs_stopped_total", counters.stopped,
        "Runs that were cancelled or passed their deadline.");
  count("tenon_plan_cache_hits_total", counters.plan_hits, "Plans that were found in the cache.");
  count("tenon_plan_cache_misses_total", counters.plan_misses, "Plans that had to be made.");
  const std::vector<BackendVersion> serving = module.backends();
  for (const BackendCounters& backend : counters.backends) {
    labels = {{"model", name}, {"backend", backend.id}, {"version", backend.version}};
    count("tenon_backend_calls_total", backend.calls, "Regions that a backend has run.");
    count("tenon_backend_seconds_total", std::chrono::duration<double>(backend.time).count(),
          "The time that a backend's regions took.");
    count("tenon_fallbacks_total", backend.fallbacks,
          "Runs that were answered without a backend that was lost.");
    count("tenon_worker_restarts_total", backend.worker_restarts,
          "Restarts of a backend's worker.");
    const bool serves = std::ranges::any_of(serving, [&](const BackendVersion& each) {
      return each.id == backend.id && each.version == backend.version;
    });
    out.add({"tenon_backend_serving", "gauge", "Whether a backend serves the model now."}, labels,
            serves ? 1 : 0);
  }
}

}  // namespace

std::string metrics_page(const RepositoryView& view, const RequestMetrics& strays) {
  MetricsText out;
  out.add({"tenon_build_info", "gauge", "Tenon's version."}, {{"version", std::string(version())}},
          1);
  const MetricsText::Family reloads = {"tenon_reloads_total", "counter",
                                       "Reloads, by whether any part was refused."};
  out.add(reloads, {{"outcome", "success"}}, static_cast<double>(view.whole_reloads));
  out.add(reloads, {{"outcome", "refused"}}, static_cast<double>(view.refused_reloads));
  strays.write(out, "", false);
  for (const auto& [name, model] : view.models) {
    model->metrics->write(out, name, true);
    out.add({"tenon_model_ready", "gauge", "Whether a model is serving."}, {{"model", name}},
            model->module ? 1 : 0);
    out.add({"tenon_queue_length", "gauge", "Requests that wait for a run."}, {{"model", name}},
            static_cast<double>(model->scheduler->waiting()));
    if (model->module) add_module(out, name, *model->module);
  }
  return out.text();
}

}  // namespace tenon::server
