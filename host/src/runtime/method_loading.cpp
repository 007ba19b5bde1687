#include "runtime/method_loading.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/stored_program.hpp"
#include "store/content_ids.hpp"

namespace tenon {
namespace {

bool keeps_stored_placements(const MethodLoad& load, const ProgramMethod& source) {
  return source.saved && !load.settings.replan && !load.order;
}

MethodBackends open_backends_for(const MethodLoad& load, const ProgramMethod& source,
                                 Catalog& catalog, const Scope& scope, bool standby) {
  BackendRequest request{.scope = scope,
                         .options = load.options,
                         .compiling = !load.compiled_as.empty(),
                         .order = load.order,
                         .trial_timeout_ms = load.trial_timeout_ms,
                         .standby = standby};
  if (!keeps_stored_placements(load, source)) return catalog.open_backends(request).get();
  request.stored = source.saved->backend_ids();
  Result<MethodBackends> backends = catalog.open_backends(request);
  if (!backends && backends.error().code == ErrorCode::BackendUnavailable &&
      catalog.open_backends(
          {.scope = scope, .options = load.options, .trial_timeout_ms = load.trial_timeout_ms})) {
    raise(backends.error().code, "{}; replanning (--replan) partitions it for the backends here",
          backends.error().message);
  }
  for (OpenBackend& backend : backends->list) {
    adopt_compile_options(backend.options, *backend.manifest, *source.saved);
  }
  return std::move(*backends);
}

LoadedMethod load_on_backends(const MethodLoad& load, const ProgramMethod& source, bool standby) {
  LoadedMethod loaded{load.host->catalog(), nullptr, {}};
  Services& services = *load.host->services;
  const bool compiling = !load.compiled_as.empty();
  const Scope scope{load.model_name(), compiling ? load.compiled_as : load.method};
  const HostSettings& settings = loaded.catalog->config().settings();
  // With an order of its own it is a tool's reference, not a model of the user's.
  if (!load.order && !standby) loaded.catalog->config().note_scope(scope, services.log);
  for (const std::string& warning : source.model.warnings) {
    services.log.warning_once(formatted("{}: {}", load.program->origin, warning));
  }
  const bool uses_saved = source.saved && !compiling;
  MethodBackends backends = open_backends_for(load, source, *loaded.catalog, scope, standby);
  if (!load.fold) backends.evaluator.reset();
  loaded.planner = std::make_unique<Planner>(
      std::move(backends), source.model.source_nodes,
      MethodSetup{.services = load.host->services,
                  .scope = scope,
                  .compiling = compiling,
                  .is_compiled = uses_saved,
                  .rewrite_revision = uses_saved ? source.saved->rewrites : kRewriteRevision,
                  .tally = std::make_shared<Tally>(load.parent_tally)},
      static_cast<size_t>(settings.plan_limit_mb) << 20U);
  Planner& planner = *loaded.planner;

  auto graph = std::make_shared<Graph>(source.model.graph);
  if (source.saved) {
    verify_weights(source, services);
    if (uses_saved) planner.offer_saved(source.saved);
    if (keeps_stored_placements(load, source)) planner.keep_placements(source.saved);
  } else {
    if (!settings.cache_dir.empty() && !compiling) {
      loaded.work_cache.emplace(settings, assign_content_ids(*graph));
    }
    planner.simplify(*graph);
    // The ids that the constants will have when the program is read.
    if (compiling) assign_content_ids(*graph);
  }
  planner.set_model(std::move(graph));
  return loaded;
}

bool has_standby(const MethodLoad& load) {
  const std::shared_ptr<Catalog> catalog = load.host->catalog();
  return load.host->options.standby && !load.order &&
         std::ranges::any_of(catalog->manifests(), &Manifest::standby);
}

}  // namespace

LoadedMethod load_for_planning(const MethodLoad& load, const ProgramMethod& source) try {
  try {
    return load_on_backends(load, source, false);
  } catch (const Exception& exception) {
    if (exception.error().code != ErrorCode::Unsupported || !has_standby(load)) throw;
  }
  return load_on_backends(load, source, true);
} catch (const Exception& exception) {
  throw Exception(at_place(load.program->origin, exception.error()));
}

}  // namespace tenon
