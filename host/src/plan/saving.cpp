#include "plan/saving.hpp"

#include <algorithm>

#include "plan/region_key.hpp"

namespace tenon {
namespace {

void save_step(const Step& step, const std::optional<Digest>& key, SavedBackend& saved) {
  const InitRequest& request = step.pool->request();
  if (key) {
    SavedBlob& blob = saved.blobs[*key];
    blob.section = {request.blob->bytes, {}};
    blob.tag = request.blob->tag;
  }
  for (const StoredConstantPtr& entry : step.pool->stored_constants()) {
    saved.constants[entry->key] = {entry->bytes, {}};
  }
}

SavedPlan save_plan(const Placement& plan, std::span<const int> saved_index) {
  const Partition& partition = *plan.partition;
  SavedPlan saved{{}, plan.graph_digest, std::vector<int>(plan.given_nodes, kNone)};
  for (const ValueId id : partition.graph.inputs) {
    saved.shapes.push_back(*partition.graph.value(id).shape);
  }
  for (const Region& region : partition.regions) {
    if (region.backend == kHostRuns) continue;
    const int saved_at = saved_index[region.backend];
    for (const Match& match : region.matches) {
      for (const NodeId node : match.nodes) {
        // A node that was split starts again with the earliest backend that took a part.
        int& placed = saved.placement[partition.given_node[node]];
        if (placed == kNone || saved_at < placed) placed = saved_at;
      }
    }
  }
  return saved;
}

bool is_stored_for(const SavedPlan& plan, std::span<const PlanInput> inputs) {
  return std::ranges::equal(plan.shapes, inputs, [](const Shape& shape, const PlanInput& input) {
    return std::ranges::equal(shape, input.shape);
  });
}

const SavedPlan* find_plan(const SavedWork& saved, std::span<const PlanInput> inputs,
                           const Placement& placement) {
  for (const SavedPlan& plan : saved.plans) {
    if (plan.graph == placement.graph_digest && is_stored_for(plan, inputs)) return &plan;
  }
  for (const SavedPlan& plan : saved.later_plans) {
    const bool fits = plan.shapes.empty() || is_stored_for(plan, inputs);
    if (plan.graph == placement.nodes_digest && fits) return &plan;
  }
  return nullptr;
}

}  // namespace

std::optional<Digest> blob_key(const Step& step, const MethodBackends& backends) {
  if (!step.pool || !step.pool->request().blob) return std::nullopt;
  return region_key(*step.pool->request().graph,
                    backends.list[step.backend].instance->traits().dynamic_shapes);
}

SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans,
                        const LaterPlans& later) {
  std::vector<PlanPtr> all(plans.begin(), plans.end());
  all.insert(all.end(), later.known.begin(), later.known.end());
  all.insert(all.end(), later.guessed.begin(), later.guessed.end());
  SavedWork work;
  work.rewrites = kRewriteRevision;
  std::vector<int> saved_index(backends.list.size(), kNone);
  for (size_t index = 0; index < backends.list.size(); ++index) {
    const OpenBackend& backend = backends.list[index];
    for (const PlanPtr& plan : all) {
      for (const Step& step : plan->placement->steps) {
        if (std::cmp_not_equal(step.backend, index)) continue;
        if (saved_index[index] == kNone) {
          saved_index[index] = static_cast<int>(work.backends.size());
          work.backends.push_back({backend.id(), backend.manifest->version, backend.build_id,
                                   backend.instance->traits().fingerprint,
                                   compile_options_of(backend)});
        }
        std::optional<Digest> key = blob_key(step, backends);
        if (key && later.unfit_blobs.contains(*key)) key.reset();
        save_step(step, key, work.backends.back());
      }
    }
  }
  for (const PlanPtr& plan : plans) {
    work.plans.push_back(save_plan(*plan->placement, saved_index));
  }
  for (size_t i = plans.size(); i < all.size(); ++i) {
    SavedPlan plan = save_plan(*all[i]->placement, saved_index);
    plan.graph = all[i]->placement->nodes_digest;
    if (i >= plans.size() + later.known.size()) plan.shapes.clear();
    if (std::ranges::count(work.later_plans, plan) == 0)
      work.later_plans.push_back(std::move(plan));
  }
  return work;
}

bool has_stored_shapes(const SavedWork& saved, std::span<const PlanInput> inputs) {
  return std::ranges::any_of(saved.plans,
                             [&](const SavedPlan& plan) { return is_stored_for(plan, inputs); });
}

std::vector<int> stored_backends(const SavedWork& saved, const MethodBackends& backends,
                                 std::span<const PlanInput> inputs, const Placement& placement) {
  const SavedPlan* plan = find_plan(saved, inputs, placement);
  if (plan == nullptr || plan->placement.size() != placement.given_nodes) return {};
  std::vector<int> by_node = plan->placement;
  for (int& backend : by_node) {
    if (backend == kNone) continue;
    const auto found =
        std::ranges::find(backends.list, saved.backends[backend].id, &OpenBackend::id);
    backend = found == backends.list.end() ? kNone : found - backends.list.begin();
  }
  return by_node;
}

}  // namespace tenon
