#include "plan/placer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/islands.hpp"
#include "plan/saving.hpp"
#include "plan/stage.hpp"

namespace tenon {
namespace {

Digest operators_digest(const Graph& graph) {
  Hasher hasher;
  for (const Node& node : graph.nodes) hasher.add(node.op).add_all(node.origins);
  return hasher.digest();
}

Digest digest_of_nodes(const Graph& graph) {
  Hasher hasher;
  for (const Node& node : graph.nodes) {
    hasher.add(node.op).add(node.name).add_all(node.origins).add_all(node.inputs);
    for (const ValueId id : node.outputs) hasher.add(id == kNone ? "" : graph.value(id).name);
  }
  return hasher.digest();
}

std::string region_label(const Graph& graph, const Region& region, size_t index) {
  const Node& first = graph.node(region.matches.front().nodes.front());
  const Node& last = graph.node(region.matches.back().nodes.back());
  if (&first == &last) return formatted("region {}, {}", index, first.label());
  return formatted("region {}, nodes {} to {}", index, in_quotes(first.name), in_quotes(last.name));
}

NodePlaces node_places_of(const Partition& partition) {
  NodePlaces places;
  for (const Region& region : partition.regions) {
    for (const Match& match : region.matches) {
      for (const NodeId node : match.nodes) {
        for (const int32_t origin : partition.graph.node(node).origins) {
          std::vector<int>& backends = places[origin];
          if (std::ranges::count(backends, region.backend) == 0) backends.push_back(region.backend);
        }
      }
    }
  }
  return places;
}

}  // namespace

// What one try at partitioning hands to the next.
struct Placer::Attempt {
  PartitionRequest request;
  // Keeps the delegates that did work, so that the next try finds them.
  std::vector<std::shared_ptr<DelegatePool>> pools;
  std::vector<std::string> failures;
};

Placer::Placer(const MethodBackends& backends, std::span<const SourceNode> source_nodes,
               const MethodSetup& setup)
    : backends_(backends),
      setup_(setup),
      partitioner_(std::make_unique<Partitioner>(backends, source_nodes, setup.services->log)),
      folder_(backends, *partitioner_, setup),
      records_(backends.list.size()) {
  for (const OpenBackend& backend : backends.list) factories_.emplace_back(backend, setup);
}

std::vector<BackendRecord> Placer::records() {
  const std::lock_guard lock(mutex_);
  return records_;
}

NodePlaces Placer::node_places(const std::vector<int>& without) {
  const std::lock_guard lock(mutex_);
  const auto found = node_places_.find(without);
  return found == node_places_.end() ? node_places_[{}] : found->second;
}

std::shared_ptr<const Placement> Placer::place(const PlanRequest& request, const Wishes& wishes) {
  const TraceScope trace(setup_.services->tracer, "plan");
  const auto placement = std::make_shared<Placement>();
  placement->without.assign(request.without.begin(), request.without.end());
  const LossWatch losses(backends_);
  Attempt attempt;
  attempt.request.want_reasons = wishes.given != nullptr;
  for (const int backend : request.without) {
    attempt.request.excluded.push_back({kNone, backend, "its device or worker was lost"});
  }
  do {
    partition(request, wishes, attempt, *placement);
    if (attempt.request.stored.empty()) give_up_islands(request, wishes, attempt, *placement);
  } while (!make_steps(*placement, attempt));

  note_losses(losses, *placement);
  for (const std::string& failure : attempt.failures) {
    setup_.services->log.warning_once(failure + "; its nodes go to the next backend");
  }
  // What failed at this shape may work at another.
  if (!attempt.failures.empty() || placement->lost_a_backend) placement->shapes.reset();
  connect_steps(*placement);
  NodePlaces places = node_places_of(*placement->partition);
  const std::lock_guard lock(mutex_);
  // Each stage and body adds its own nodes.
  NodePlaces& known = node_places_[placement->without];
  places.merge(known);
  known.swap(places);
  for (const Step& step : placement->steps) {
    if (step.backend != kHostRuns) records_[step.backend].used = true;
  }
  return placement;
}

// The partitioner takes the graph, so the rare second try makes it again.
void Placer::partition(const PlanRequest& request, const Wishes& wishes, Attempt& attempt,
                       Placement& placement) {
  Folding folding(folder_);
  ShapeRecorder recorder;
  attempt.request.recorder = wishes.for_any_shape ? &recorder : nullptr;
  Stage stage = specialise(request.routine, request.inputs, folding, setup_.rewrite_revision,
                           attempt.request.recorder);
  placement.graph_digest = operators_digest(stage.graph);
  if (setup_.compiling || (wishes.saved != nullptr && !wishes.saved->later_plans.empty())) {
    placement.nodes_digest = digest_of_nodes(stage.graph);
  }
  placement.given_nodes = stage.graph.nodes.size();
  placement.rest = std::move(stage.rest);
  placement.fixed_slots = std::move(stage.fixed_slots);
  if (wishes.given != nullptr) *wishes.given = stage.graph;
  if (wishes.saved != nullptr) {
    attempt.request.stored = stored_backends(*wishes.saved, backends_, request.inputs, placement);
  }
  try {
    placement.partition = std::make_shared<const Partition>(
        partitioner_->run(std::move(stage.graph), attempt.request, folding));
  } catch (const Exception& exception) {
    attempt.failures.emplace_back(exception.what());
    throw Exception({exception.error().code, join(attempt.failures, "\n")});
  }
  placement.shapes.reset();
  if (wishes.for_any_shape && placement.partition->holds_at_any_shape) {
    placement.shapes = std::move(recorder).finish();
  }
}

void Placer::give_up_islands(const PlanRequest& request, const Wishes& wishes, Attempt& attempt,
                             Placement& placement) {
  const std::vector<Declined> islands = small_islands(*placement.partition, backends_);
  if (islands.empty()) return;
  Attempt without = attempt;
  without.request.excluded.insert(without.request.excluded.end(), islands.begin(), islands.end());
  try {
    partition(request, wishes, without, placement);
  } catch (const Exception&) {
    partition(request, wishes, attempt, placement);  // no other backend takes those nodes
  }
}

// False if a region failed, and the graph must be partitioned again.
bool Placer::make_steps(Placement& placement, Attempt& attempt) {
  const Partition& partition = *placement.partition;
  const size_t excluded_before = attempt.request.excluded.size();
  placement.steps.assign(partition.regions.size(), {});
  HeldView* previous = nullptr;
  for (size_t index = 0; index < placement.steps.size(); ++index) {
    const Region& region = partition.regions[index];
    Step& step = placement.steps[index];
    step.backend = region.backend;
    step.label = region_label(partition.graph, region, index);
    if (region.backend == kHostRuns) {
      step.host_node = &partition.graph.node(region.matches[0].nodes[0]);
      continue;
    }
    const auto held = std::make_shared<HeldView>();
    held->owner = placement.partition;
    held->graph = &partition.graph;
    if (previous != nullptr) previous->view.hand_on_index(held->view);
    previous = held.get();
    held->view.assign(partition.graph, region.matches, region.outputs);
    step.region = held;
    step.holds_values = backends_.list[region.backend].instance->holds_values();

    const Result<std::shared_ptr<DelegatePool>> pool = factories_[region.backend].pool_for(held);
    if (!pool) {
      exclude_region(placement, index, pool.error(), attempt);
      continue;
    }
    step.pool = attempt.pools.emplace_back(*pool);
    // A delegate with static shapes only ever sees the graph that it was made for.
    const bool has_own_graph = backends_.list[region.backend].instance->traits().dynamic_shapes &&
                               step.pool->request().graph.get() != &held->view.raw();
    step.graph = has_own_graph ? &held->view.raw() : step.pool->request().graph.get();
    step.shape_id = has_own_graph ? next_shape_id() : step.pool->shape_id();
  }
  return attempt.request.excluded.size() == excluded_before;
}

void Placer::exclude_region(Placement& placement, size_t index, const Error& cause,
                            Attempt& attempt) {
  const Region& region = placement.partition->regions[index];
  const OpenBackend& backend = backends_.list[region.backend];
  const Error error =
      at_place(formatted("{}, {}", backend.id(), placement.steps[index].label), cause);
  {
    const std::lock_guard lock(mutex_);
    records_[region.backend].failure = error;
  }
  if (backend.required) throw Exception(error);
  attempt.failures.push_back(error.message);
  if (error.code == ErrorCode::BackendLost || error.code == ErrorCode::TimedOut) {
    placement.lost_a_backend = true;
  }
  for (const Match& match : region.matches) {
    for (const NodeId node : match.nodes) {
      attempt.request.excluded.push_back(
          {placement.partition->given_node[node], region.backend, cause.message});
    }
  }
}

void Placer::note_losses(const LossWatch& losses, Placement& placement) const {
  for (int i = 0; i < std::ssize(backends_.list); ++i) {
    if (!losses.lost(i) || std::ranges::binary_search(placement.without, i)) continue;
    placement.lost_a_backend = true;
    const OpenBackend& backend = backends_.list[i];
    const std::string why = formatted("{}: {}", backend.id(), backend.instance->why_unusable());
    if (backend.required) throw Exception({ErrorCode::BackendLost, why});
    setup_.services->log.warning_once(why + "; its nodes go to the next backend");
  }
}

}  // namespace tenon
