// Finds, binds or places the plan for each of a method's runs.
#pragma once

#include <map>

#include "plan/keyed_lock.hpp"
#include "plan/placer.hpp"
#include "plan/plan_cache.hpp"

namespace tenon {

/// Sees a stage before and after it is partitioned.
using StageObserver = std::function<void(const Graph& given, const Partition& partition)>;

/// Safe to use from any thread, once set_model() has returned. A thread waits only for another that
/// is making the very same plan or delegate. Every function throws on failure.
class Planner {
 public:
  /// `source_nodes` must outlive it.
  Planner(MethodBackends backends, std::span<const SourceNode> source_nodes, MethodSetup setup,
          size_t plan_limit);

  const MethodBackends& backends() const { return backends_; }
  const MethodSetup& setup() const { return setup_; }
  DelegateFactory& factory(size_t backend) { return placer_.factory(backend); }
  ConstantFolder& folder() { return placer_.folder(); }
  std::vector<BackendRecord> records() { return placer_.records(); }
  NodePlaces node_places(const std::vector<int>& without) { return placer_.node_places(without); }

  /// Folds and rewrites an imported graph.
  void simplify(Graph& graph);
  /// Takes the simplified graph; fails if no backend has one of its operators.
  void set_model(std::shared_ptr<const Graph> graph);
  const Routine& method() const { return *method_; }
  /// The method with only these outputs. Null if it should compute them all.
  const Routine* method_for(const std::vector<size_t>& outputs);
  /// The method as `edit` changes it, made once for each key. Null if the method cannot be changed.
  const Routine* variant(const Digest& key, const std::function<void(Graph&)>& edit);
  /// Of a node of any of this method's plans.
  const Routine& body(const Graph& graph) const { return bodies_.at(&graph); }

  /// Blobs and packed constants to reuse.
  void offer_saved(const std::shared_ptr<const SavedWork>& saved);
  /// Regions to keep at the shapes that they were stored for. Call it before any plan is made.
  void keep_placements(std::shared_ptr<const SavedWork> saved) { stored_ = std::move(saved); }
  /// Whether some saved work had to be made again.
  bool rebuilt_saved();

  /// Of the inputs and the backends left out, but not of the routine.
  static void hash_request(const PlanRequest& request, Hasher& hasher);
  /// `scratch` spares a repeated shape any allocation.
  static Digest key_of(const PlanRequest& request, Hasher& scratch);
  PlanPtr plan_for(const PlanRequest& request, Hasher& scratch);
  /// Placed now, with the backends' reasons, and not kept.
  PlanPtr plan_observed(const PlanRequest& request, const StageObserver& observer);

 private:
  void add_bodies(const Graph& graph, bool in_a_loop);
  Placer::Wishes wishes_for(const PlanRequest& request) const;
  /// Null if none of the routine's placements holds.
  PlanPtr bind(const PlanRequest& request);

  MethodBackends backends_;
  MethodSetup setup_;
  Placer placer_;
  std::optional<Routine> method_;
  std::unordered_map<const Graph*, Routine> bodies_;
  std::shared_ptr<const SavedWork> stored_;

  std::mutex mutex_;
  std::map<Digest, Routine> variants_;
  KeyedLock making_;
  PlanCache cache_;
};

}  // namespace tenon
