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

SavedPlan save_plan(const Plan& plan, std::span<const int> saved_index) {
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

}  // namespace

SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans) {
  SavedWork work;
  std::vector<int> saved_index(backends.list.size(), kNone);
  for (size_t index = 0; index < backends.list.size(); ++index) {
    const OpenBackend& backend = backends.list[index];
    for (const PlanPtr& plan : plans) {
      for (const Step& step : plan->steps) {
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
  for (const PlanPtr& plan : plans) work.plans.push_back(save_plan(*plan, saved_index));
  return work;
}

}  // namespace tenon
