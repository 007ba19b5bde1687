#include "plan/planner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/rewrites.hpp"
#include "plan/saving.hpp"

namespace tenon {

Planner::Planner(MethodBackends backends, std::span<const SourceNode> source_nodes,
                 MethodSetup setup, size_t plan_limit)
    : backends_(std::move(backends)),
      setup_(std::move(setup)),
      placer_(backends_, source_nodes, setup_),
      cache_(plan_limit, setup_.kept) {}

void Planner::simplify(Graph& graph) {
  const TraceScope trace(setup_.services->tracer, "simplify");
  placer_.folder().size_limit_for(graph);
  Folding folding(placer_.folder());
  tenon::simplify(graph, folding);
}

void Planner::set_model(std::shared_ptr<const Graph> graph) {
  placer_.partitioner().check_operators(*graph);
  placer_.folder().size_limit_for(*graph);
  add_bodies(*graph, false);
  method_.emplace(std::move(graph));
}

void Planner::add_bodies(const Graph& graph, bool in_a_loop) {
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const bool repeats = in_a_loop || !node.is("If");
      if (bodies_.try_emplace(attribute.graph.get(), attribute.graph, repeats).second) {
        add_bodies(*attribute.graph, repeats);
      }
    }
  }
}

const Routine* Planner::method_for(const std::vector<size_t>& outputs) {
  return variant(Hasher().add("outputs").add_all(outputs).digest(), [&](Graph& graph) {
    graph.outputs.clear();
    for (const size_t index : outputs) graph.outputs.push_back(method_->graph->outputs[index]);
  });
}

const Routine* Planner::variant(const Digest& key, const std::function<void(Graph&)>& edit) {
  constexpr size_t kMostVariants = 64;
  // Other regions would find none of the stored blobs.
  const auto has_blobs = [](const SavedBackend& backend) { return !backend.blobs.empty(); };
  if (setup_.is_compiled && (!stored_ || std::ranges::any_of(stored_->backends, has_blobs))) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = variants_.find(key); found != variants_.end()) return &found->second;
  if (variants_.size() == kMostVariants) return nullptr;
  const auto graph = std::make_shared<Graph>(*method_->graph);
  edit(*graph);
  graph->remove_dead_nodes();
  return &variants_.try_emplace(key, graph).first->second;
}

void Planner::offer_saved(const std::shared_ptr<const SavedWork>& saved) {
  for (size_t i = 0; i < backends_.list.size(); ++i) {
    if (const SavedBackend* backend = saved->find(backends_.list[i].id())) {
      factory(i).offer_saved({saved, backend});
    }
  }
}

bool Planner::rebuilt_saved() {
  for (size_t i = 0; i < backends_.list.size(); ++i) {
    if (factory(i).rebuilt()) return true;
  }
  return false;
}

void Planner::hash_request(const PlanRequest& request, Hasher& hasher) {
  hasher.add_all(request.without);
  const std::vector<bool>& decides_shape = request.routine.decides_shape;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    hasher.add(request.inputs[i].dtype).add_all(request.inputs[i].shape);
    if (i < decides_shape.size() && decides_shape[i]) hasher.add_all(request.inputs[i].bytes);
  }
}

Digest Planner::key_of(const PlanRequest& request, Hasher& scratch) {
  scratch.clear();
  hash_request(request, scratch.add(request.routine.id));
  return scratch.digest();
}

Placer::Wishes Planner::wishes_for(const PlanRequest& request) const {
  if (&request.routine != &*method_) {
    const bool may_be_stored = stored_ && !stored_->later_plans.empty();
    return {.for_any_shape = !setup_.compiling, .saved = may_be_stored ? stored_.get() : nullptr};
  }
  if (stored_ && has_stored_shapes(*stored_, request.inputs)) return {.saved = stored_.get()};
  const Graph& graph = *method_->graph;
  const bool has_one_shape =
      !method_->needs_contents() &&
      std::ranges::all_of(graph.inputs, [&](ValueId id) { return graph.value(id).is_static(); });
  // A program stores the placement that each of its shapes gets on its own.
  return {.for_any_shape = !has_one_shape && !setup_.compiling};
}

PlanPtr Planner::plan_for(const PlanRequest& request, Hasher& scratch) {
  const Digest key = key_of(request, scratch);
  const auto cached = [&] {
    PlanPtr plan = cache_.find(key);
    if (plan) setup_.tally->add(Tally::Event::PlanHit);
    return plan;
  };
  if (PlanPtr plan = cached()) return plan;
  const KeyedLock::Held making(making_, key, request.stop);
  if (PlanPtr plan = cached()) return plan;
  setup_.tally->add(Tally::Event::PlanMiss);
  const Placer::Wishes wishes = wishes_for(request);
  PlanPtr plan = wishes.for_any_shape ? bind(request) : nullptr;
  if (!plan) plan = bind_shapes(placer_.place(request, wishes), std::nullopt);
  if (plan->placement->shapes) request.routine.placements->move_to_front(plan->placement);
  if (!plan->placement->lost_a_backend) cache_.put(key, plan);
  return plan;
}

PlanPtr Planner::bind(const PlanRequest& request) {
  const Routine& routine = request.routine;
  const PlacementList::Placements placements = routine.placements->all();
  if (placements.empty() || request.inputs.size() != routine.decides_shape.size()) return nullptr;
  const TraceScope trace(setup_.services->tracer, "bind");
  std::vector<ShapeProgram::GivenInput> given(request.inputs.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const PlanInput& input = request.inputs[i];
    given[i] = {input.dtype,
                {{input.shape.begin(), input.shape.end()},
                 routine.decides_shape[i] ? input.as_constant() : nullptr}};
  }
  for (const std::shared_ptr<const Placement>& placement : placements) {
    if (!std::ranges::equal(placement->without, request.without)) continue;
    Folding folding(placer_.folder());
    std::optional<SlotValues> slots = placement->shapes->run(given, folding);
    if (!slots) continue;
    const auto has_changed = [&](SlotId slot) { return slots->changed(slot) != nullptr; };
    if (std::ranges::none_of(placement->fixed_slots, has_changed)) {
      return bind_shapes(placement, std::move(slots));
    }
    routine.placements->weights_vary = true;
  }
  return nullptr;
}

PlanPtr Planner::plan_observed(const PlanRequest& request, const StageObserver& observer) {
  Graph given;
  PlanPtr plan = bind_shapes(
      placer_.place(request, {.saved = wishes_for(request).saved, .given = &given}), std::nullopt);
  if (observer) observer(given, *plan->placement->partition);
  return plan;
}

}  // namespace tenon
