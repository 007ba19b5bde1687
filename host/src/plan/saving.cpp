#include "plan/saving.hpp"

#include <algorithm>

#include "plan/region_key.hpp"

namespace tenon {
namespace {

void save_step(const Step& step, const OpenBackend& backend, SavedBackend& saved) {
  const InitRequest& request = step.pool->request();
  if (request.blob) {
    const Digest key = region_key(*request.graph, backend.instance->traits().dynamic_shapes);
    SavedBlob& blob = saved.blobs[key];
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

}  // namespace

SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans) {
  SavedWork work;
  work.rewrites = kRewriteRevision;
  std::vector<int> saved_index(backends.list.size(), kNone);
  for (size_t index = 0; index < backends.list.size(); ++index) {
    const OpenBackend& backend = backends.list[index];
    for (const PlanPtr& plan : plans) {
      for (const Step& step : plan->placement->steps) {
        if (std::cmp_not_equal(step.backend, index)) continue;
        if (saved_index[index] == kNone) {
          saved_index[index] = static_cast<int>(work.backends.size());
          work.backends.push_back({backend.id(), backend.manifest->version, backend.build_id,
                                   backend.instance->traits().fingerprint,
                                   compile_options_of(backend)});
        }
        save_step(step, backend, work.backends.back());
      }
    }
  }
  for (const PlanPtr& plan : plans) {
    work.plans.push_back(save_plan(*plan->placement, saved_index));
  }
  return work;
}

bool has_stored_shapes(const SavedWork& saved, std::span<const PlanInput> inputs) {
  return std::ranges::any_of(saved.plans,
                             [&](const SavedPlan& plan) { return is_stored_for(plan, inputs); });
}

std::vector<int> stored_backends(const SavedWork& saved, const MethodBackends& backends,
                                 std::span<const PlanInput> inputs, const Placement& placement) {
  for (const SavedPlan& plan : saved.plans) {
    if (plan.graph != placement.graph_digest || plan.placement.size() != placement.given_nodes ||
        !is_stored_for(plan, inputs)) {
      continue;
    }
    std::vector<int> by_node = plan.placement;
    for (int& backend : by_node) {
      if (backend == kNone) continue;
      const auto found =
          std::ranges::find(backends.list, saved.backends[backend].id, &OpenBackend::id);
      backend = found == backends.list.end() ? kNone : found - backends.list.begin();
    }
    return by_node;
  }
  return {};
}

}  // namespace tenon
