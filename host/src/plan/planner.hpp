// Makes and keeps one method's plans.
#pragma once

#include <deque>

#include "plan/constant_folder.hpp"
#include "plan/plan_cache.hpp"

namespace tenon {

struct PlanRequest {
  const Routine& routine;
  std::span<const PlanInput> inputs;
  /// The backends to do without, in order.
  std::span<const int> without = {};
};

/// Sees a stage before and after it is partitioned.
using StageObserver = std::function<void(const Graph& given, const Partition& partition)>;

/// Safe to use from any thread, once set_model() has returned.
class Planner {
 public:
  /// Throws. `source_nodes` must outlive it.
  Planner(MethodBackends backends, std::span<const SourceNode> source_nodes, MethodSetup setup,
          size_t plan_limit);

  const MethodBackends& backends() const { return backends_; }
  const MethodSetup& setup() const { return setup_; }
  const OptionViewPtr& options_of(size_t backend) const { return factories_[backend].options(); }

  /// Folds and rewrites an imported graph.
  Status simplify(Graph& graph);
  /// Takes the simplified graph; fails if no backend has one of its operators.
  Status set_model(std::shared_ptr<const Graph> graph);
  const Routine& method() const { return *method_; }
  /// Of a control-flow node of any of this method's plans.
  const Routine& body(const Graph& graph) const { return bodies_.at(&graph); }

  /// Blobs and packed constants to reuse and, with `placements`, regions to keep.
  void offer_saved(const std::shared_ptr<const SavedWork>& saved, bool placements);
  /// Whether some of that had to be made again.
  bool rebuilt_saved();

  /// `scratch` spares a repeated shape any allocation.
  static Digest key_of(const PlanRequest& request, Hasher& scratch);
  /// From the cache, or made now.
  Result<PlanPtr> plan_for(const PlanRequest& request, Hasher& scratch);
  /// Made now, with the backends' reasons, and not kept.
  Result<PlanPtr> plan_observed(const PlanRequest& request, const StageObserver& observer);

  /// See run_once().
  Status run_matches(int backend, const Graph& graph, std::span<const Match> matches,
                     std::span<const ValueId> outputs, std::vector<Tensor>& values);

  struct Record {
    /// Whether a plan gave it nodes.
    bool used = false;
    /// The last compile or init that failed.
    std::optional<Error> failure;
  };
  /// One for each backend.
  std::vector<Record> records();

 private:
  struct Attempt;

  void add_bodies(const Graph& graph);
  /// Throws. With `given`, asks for reasons and keeps there the graph that was partitioned.
  PlanPtr make_plan(const PlanRequest& request, const Digest& key, Graph* given);
  std::vector<int> stored_placement(const PlanRequest& request, const Plan& plan) const;
  bool make_steps(Plan& plan, Attempt& attempt);

  MethodBackends backends_;
  MethodSetup setup_;
  std::unique_ptr<Partitioner> partitioner_;
  std::optional<Routine> method_;
  std::unordered_map<const Graph*, Routine> bodies_;

  std::mutex planning_;  // guards what follows, but for the cache
  ConstantFolder folder_;
  std::deque<DelegateFactory> factories_;
  std::shared_ptr<const SavedWork> placements_;
  std::vector<Record> records_;
  PlanCache cache_;
};

}  // namespace tenon
