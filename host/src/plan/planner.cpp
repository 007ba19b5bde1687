#include "plan/planner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/rewrites.hpp"
#include "plan/region_call.hpp"

namespace tenon {
namespace {

Digest operators_digest(const Graph& graph) {
  Hasher hasher;
  for (const Node& node : graph.nodes) hasher.add(node.op).add_all(node.origins);
  return hasher.digest();
}

size_t bytes_kept_by(const Graph& graph) {
  // Estimates: a node or a value with its names, its lists and the ABI's view of it.
  constexpr size_t kNodeBytes = 1024;
  constexpr size_t kValueBytes = 320;
  size_t bytes = (graph.nodes.size() * kNodeBytes) + (graph.values.size() * kValueBytes);
  for (const Value& value : graph.values) {
    if (value.constant && value.per_shape) bytes += value.constant->bytes.size();
  }
  return bytes;
}

std::string region_label(const Graph& graph, const Region& region, size_t index) {
  const Node& first = graph.node(region.matches.front().nodes.front());
  const Node& last = graph.node(region.matches.back().nodes.back());
  if (&first == &last) return formatted("region {}, {}", index, first.label());
  return formatted("region {}, nodes {} to {}", index, in_quotes(first.name), in_quotes(last.name));
}

}  // namespace

// What one try at partitioning hands to the next.
struct Planner::Attempt {
  PartitionRequest request;
  // Keeps the delegates that did work, so that the next try finds them.
  std::vector<std::shared_ptr<DelegatePool>> pools;
  std::vector<std::string> failures;
};

Planner::Planner(MethodBackends backends, std::span<const SourceNode> source_nodes,
                 MethodSetup setup, size_t plan_limit)
    : backends_(std::move(backends)),
      setup_(std::move(setup)),
      partitioner_(Partitioner::create(backends_, source_nodes, setup_.services->log).get()),
      folder_(backends_, *partitioner_, setup_),
      records_(backends_.list.size()),
      cache_(plan_limit, setup_.kept) {
  for (const OpenBackend& backend : backends_.list) factories_.emplace_back(backend, setup_);
}

Status Planner::simplify(Graph& graph) {
  const TraceScope trace(setup_.services->tracer, "simplify");
  return tenon::simplify(graph, folder_);
}

Status Planner::set_model(std::shared_ptr<const Graph> graph) {
  TENON_TRY(partitioner_->check_operators(*graph));
  add_bodies(*graph);
  method_.emplace(std::move(graph), Digest{});
  return {};
}

void Planner::add_bodies(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const Digest id{bodies_.size() + 1, 0};
      if (bodies_.try_emplace(attribute.graph.get(), attribute.graph, id).second) {
        add_bodies(*attribute.graph);
      }
    }
  }
}

void Planner::offer_saved(const std::shared_ptr<const SavedWork>& saved, bool placements) {
  const std::lock_guard lock(planning_);
  if (placements) placements_ = saved;
  for (DelegateFactory& factory : factories_) {
    if (const SavedBackend* backend = saved->find(factory.backend().id())) {
      factory.offer_saved({saved, backend});
    }
  }
}

bool Planner::rebuilt_saved() {
  const std::lock_guard lock(planning_);
  return std::ranges::any_of(factories_, &DelegateFactory::rebuilt);
}

std::vector<Planner::Record> Planner::records() {
  const std::lock_guard lock(planning_);
  return records_;
}

Digest Planner::key_of(const PlanRequest& request, Hasher& scratch) {
  scratch.clear();
  scratch.add(request.routine.id).add_all(request.without);
  const std::vector<bool>& decides_shape = request.routine.decides_shape;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    scratch.add(request.inputs[i].dtype).add_all(request.inputs[i].shape);
    if (i < decides_shape.size() && decides_shape[i]) scratch.add_all(request.inputs[i].bytes);
  }
  return scratch.digest();
}

Result<PlanPtr> Planner::plan_for(const PlanRequest& request, Hasher& scratch) {
  const Digest key = key_of(request, scratch);
  if (PlanPtr plan = cache_.find(key)) return plan;
  return guarded([&]() -> Result<PlanPtr> {
    const std::lock_guard lock(planning_);
    if (PlanPtr plan = cache_.find(key)) return plan;
    PlanPtr plan = make_plan(request, key, nullptr);
    // A plan made while a backend was dying must not outlive that backend's restart.
    if (!plan->lost_a_backend) cache_.put(key, plan);
    return plan;
  });
}

Result<PlanPtr> Planner::plan_observed(const PlanRequest& request, const StageObserver& observer) {
  return guarded([&]() -> Result<PlanPtr> {
    Hasher scratch;
    Graph given;
    std::unique_lock lock(planning_);
    PlanPtr plan = make_plan(request, key_of(request, scratch), &given);
    lock.unlock();  // the observer may run matches
    if (observer) observer(given, *plan->partition);
    return plan;
  });
}

std::vector<int> Planner::stored_placement(const PlanRequest& request, const Plan& plan) const {
  if (!placements_ || &request.routine != &*method_) return {};
  const auto same_shape = [](const Shape& shape, const PlanInput& input) {
    return std::ranges::equal(shape, input.shape);
  };
  for (const SavedPlan& saved : placements_->plans) {
    if (saved.graph != plan.graph_digest || saved.placement.size() != plan.given_nodes ||
        !std::ranges::equal(saved.shapes, request.inputs, same_shape)) {
      continue;
    }
    std::vector<int> placement = saved.placement;
    for (int& backend : placement) {
      if (backend == kNone) continue;
      const auto found =
          std::ranges::find(backends_.list, placements_->backends[backend].id, &OpenBackend::id);
      backend = found == backends_.list.end() ? kNone : found - backends_.list.begin();
    }
    return placement;
  }
  return {};
}

// False if a region failed, and the graph must be partitioned again.
bool Planner::make_steps(Plan& plan, Attempt& attempt) {
  const Partition& partition = *plan.partition;
  const size_t excluded_before = attempt.request.excluded.size();
  plan.steps.assign(partition.regions.size(), {});
  HeldView* previous = nullptr;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Region& region = partition.regions[index];
    Step& step = plan.steps[index];
    step.backend = region.backend;
    step.label = region_label(partition.graph, region, index);
    if (region.backend == kHostRuns) {
      step.control = &partition.graph.node(region.matches[0].nodes[0]);
      continue;
    }
    const auto held = std::make_shared<HeldView>();
    held->owner = plan.partition;
    held->graph = &partition.graph;
    if (previous != nullptr) previous->view.hand_on_index(held->view);
    previous = held.get();
    held->view.assign(partition.graph, region.matches, region.outputs);
    step.region = held;

    DelegateFactory& factory = factories_[region.backend];
    const OpenBackend& backend = factory.backend();
    auto pool = factory.pool_for(held);
    if (pool) {
      step.pool = attempt.pools.emplace_back(std::move(*pool));
      step.shape_id =
          backend.instance->traits().dynamic_shapes ? next_shape_id() : step.pool->shape_id();
      continue;
    }
    const Error error = at_place(formatted("{}, {}", backend.id(), step.label), pool.error());
    records_[region.backend].failure = error;
    if (backend.required) throw Exception(error);
    attempt.failures.push_back(error.message);
    if (error.code == ErrorCode::BackendLost || error.code == ErrorCode::TimedOut) {
      plan.lost_a_backend = true;
    }
    for (const Match& match : region.matches) {
      for (const NodeId node : match.nodes) {
        attempt.request.excluded.push_back(
            {partition.given_node[node], region.backend, pool.error().message});
      }
    }
  }
  return attempt.request.excluded.size() == excluded_before;
}

PlanPtr Planner::make_plan(const PlanRequest& request, const Digest& key, Graph* given) {
  const TraceScope trace(setup_.services->tracer, "plan");
  const auto plan = std::make_shared<Plan>();
  const LossWatch losses(backends_);
  Attempt attempt;
  attempt.request.want_reasons = given != nullptr;
  for (const int backend : request.without) {
    attempt.request.excluded.push_back({kNone, backend, "its device or worker was lost"});
  }
  do {
    // The partitioner takes the graph, so the rare second try makes it again.
    Stage stage = specialise(request.routine, request.inputs, folder_).get();
    plan->graph_digest = operators_digest(stage.graph);
    plan->given_nodes = stage.graph.nodes.size();
    if (stage.rest) plan->rest.emplace(std::move(stage.rest), key);
    if (given != nullptr) *given = stage.graph;
    attempt.request.stored = stored_placement(request, *plan);
    auto partition = partitioner_->run(std::move(stage.graph), attempt.request, folder_);
    if (!partition) {
      attempt.failures.push_back(partition.error().message);
      throw Exception({partition.error().code, join(attempt.failures, "\n")});
    }
    plan->partition = std::make_shared<const Partition>(std::move(*partition));
  } while (!make_steps(*plan, attempt));

  for (size_t i = 0; i < backends_.list.size(); ++i) {
    if (!losses.lost(i) || std::ranges::binary_search(request.without, static_cast<int>(i)))
      continue;
    plan->lost_a_backend = true;
    const OpenBackend& backend = backends_.list[i];
    if (!backend.required) continue;
    raise(ErrorCode::BackendLost, "{}: {}", backend.id(), backend.instance->why_unusable());
  }
  for (const std::string& failure : attempt.failures) {
    setup_.services->log.warning_once(failure + "; its nodes go to the next backend");
  }
  plan_memory(*plan);
  plan->bytes = bytes_kept_by(plan->partition->graph);
  if (plan->rest) plan->bytes += bytes_kept_by(*plan->rest->graph);
  for (const Step& step : plan->steps) {
    if (step.backend != kHostRuns) records_[step.backend].used = true;
  }
  return plan;
}

Status Planner::run_matches(int backend, const Graph& graph, std::span<const Match> matches,
                            std::span<const ValueId> outputs, std::vector<Tensor>& values) {
  const std::lock_guard lock(planning_);
  return run_once(factories_.at(backend), setup_.services->threads, graph, matches, outputs,
                  values);
}

}  // namespace tenon
