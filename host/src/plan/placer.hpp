// Makes one method's placements.
#pragma once

#include <deque>
#include <map>

#include "plan/constant_folder.hpp"
#include "plan/placement.hpp"

namespace tenon {

struct PlanRequest {
  const Routine& routine;
  std::span<const PlanInput> inputs;
  /// The backends to do without, in order.
  std::span<const int> without = {};
  /// Ends a wait for another thread that is making the same plan.
  const StopCheck* stop = nullptr;
};

/// What has become of a backend in a method's placements so far.
struct BackendRecord {
  /// Whether one gave it nodes.
  bool used = false;
  /// The last compile or init that failed.
  std::optional<Error> failure;
};

/// By the index of a node of the model, the backends that run it or a part of it.
using NodePlaces = std::map<int32_t, std::vector<int>>;

/// Safe to use from any thread, and holds no lock while it works. Every function throws on failure.
class Placer {
 public:
  struct Wishes {
    /// Whether it should be able to serve other shapes, if its backends allow.
    bool for_any_shape = false;
    /// A program whose placement for these shapes to keep.
    const SavedWork* saved = nullptr;
    /// Receives the graph that was partitioned; the partition then has the backends' reasons.
    Graph* given = nullptr;
  };

  /// `backends` and `source_nodes` must outlive it.
  Placer(const MethodBackends& backends, std::span<const SourceNode> source_nodes,
         const MethodSetup& setup);

  const Partitioner& partitioner() const { return *partitioner_; }
  ConstantFolder& folder() { return folder_; }
  DelegateFactory& factory(size_t backend) { return factories_.at(backend); }

  std::shared_ptr<const Placement> place(const PlanRequest& request, const Wishes& wishes);
  /// One for each backend.
  std::vector<BackendRecord> records();
  /// As the latest placements that did without these backends have them.
  NodePlaces node_places(const std::vector<int>& without);

 private:
  struct Attempt;

  void partition(const PlanRequest& request, const Wishes& wishes, Attempt& attempt,
                 Placement& placement);
  void give_up_islands(const PlanRequest& request, const Wishes& wishes, Attempt& attempt,
                       Placement& placement);
  bool make_steps(Placement& placement, Attempt& attempt);
  void exclude_region(Placement& placement, size_t index, const Error& cause, Attempt& attempt);
  void note_losses(const LossWatch& losses, Placement& placement) const;

  const MethodBackends& backends_;
  const MethodSetup& setup_;
  std::unique_ptr<Partitioner> partitioner_;
  ConstantFolder folder_;
  std::deque<DelegateFactory> factories_;
  std::mutex mutex_;
  std::vector<BackendRecord> records_;
  std::map<std::vector<int>, NodePlaces> node_places_;
};

}  // namespace tenon
