#include "runtime/work_cache.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/saving.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

bool covers(const SavedWork& cached, const SavedWork& needed) {
  return std::ranges::all_of(needed.backends, [&](const SavedBackend& backend) {
    const SavedBackend* held = cached.find(backend.id);
    const auto has_all = [](const auto& have, const auto& want) {
      return std::ranges::all_of(want, [&](const auto& item) { return have.contains(item.first); });
    };
    return held != nullptr && has_all(held->blobs, backend.blobs) &&
           has_all(held->constants, backend.constants);
  });
}

}  // namespace

WorkCache::WorkCache(const HostSettings& settings, Digest graph)
    : files_(settings.cache_dir / "programs", static_cast<uintmax_t>(settings.cache_limit_mb)
                                                  << 20U),
      graph_(graph) {}

Digest WorkCache::key_for(const MethodBackends& backends, const PlanRequest& request) const {
  Hasher key;
  key.add(std::string_view(TENON_VERSION)).add(graph_).add(kRewriteRevision);
  Planner::hash_request(request, key);
  for (const OpenBackend& backend : backends.list) {
    key.add(backend.id()).add(backend.manifest->version).add(backend.build_id);
    key.add(backend.instance->traits().fingerprint);
    // An init option may choose another layout, and two settings must not fight over one entry.
    for (const EffectiveOption& option : backend.options) {
      if (option.stage == OptionStage::Compile || option.stage == OptionStage::Init) {
        key.add(option.key).add(option_text(option.value));
      }
    }
  }
  // Folded weights are named by how they were made, so who made them counts too.
  if (backends.evaluator) key.add(backends.evaluator->build_id);
  for (const PlaceRule& rule : backends.order.place) key.add(rule.nodes).add(rule.backend.id);
  return key.digest();
}

PlanPtr WorkCache::plan(Planner& planner, const PlanRequest& request) const {
  const Logger& log = planner.setup().services->log;
  const Digest key = key_for(planner.backends(), request);
  std::shared_ptr<const SavedWork> cached;
  if (const std::optional<SharedBytes> bytes = files_.load(key)) {
    if (Result<ProgramFile> entry = read_program_file(*bytes)) {
      cached = std::make_shared<const SavedWork>(std::move(entry->methods[0].saved));
      planner.offer_saved(cached);
    } else {
      log.warning(formatted("{}: {}; rebuilding this cache entry",
                            printable(files_.path_of(key).native()), entry.error().message));
    }
  }
  Hasher scratch;
  PlanPtr plan = planner.plan_for(request, scratch);
  SavedWork work = saved_work_of(planner.backends(), {&plan, 1});
  if (cached && !planner.rebuilt_saved() && covers(*cached, work)) return plan;
  ProgramFile entry{planner.setup().scope.model, {}};
  entry.methods.push_back({planner.setup().scope.method, {}, std::move(work)});
  const Status stored =
      files_.store(key, [&](const auto& file) { return write_program_file(entry, file); });
  if (!stored) log.warning("the compiled model is not cached: " + stored.error().message);
  return plan;
}

}  // namespace tenon
