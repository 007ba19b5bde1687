// Runs a method's plans.
#pragma once

#include <list>
#include <map>

#include "plan/planner.hpp"
#include "plan/region_call.hpp"
#include "runtime/inspection.hpp"

namespace tenon {

/// What a session adds to a run.
struct SessionRun {
  const Routine& routine;
  /// May give memory for one of the routine's outputs. `extended`, if not null, is an input that
  /// the backend could extend in place.
  std::function<Tensor(size_t output, const TenonTensor& described, const Tensor* extended)> place;
  /// The session's memory that workers can map.
  std::vector<const SharedBlock*> blocks = {};
};

/// One run, or one try of it.
struct Run {
  /// For each backend, with the run stage's at their current values.
  std::span<const OptionViewPtr> options;
  const StopCheck& stop;
  /// The backends to do without, in order.
  std::vector<int> without = {};
  /// Set when a step fails because its backend is gone.
  int lost = kNone;

  /// If set, plans are made afresh for it, once each.
  const RunObserver* observer = nullptr;
  std::map<Digest, PlanPtr> observed = {};
  /// The method's last stage is not run, unless it has bodies to plan.
  bool plan_only = false;
  const SessionRun* session = nullptr;
};

/// Safe to use from any thread.
class Executor {
 public:
  explicit Executor(Planner& planner);

  Tally::Row& tally_of(size_t backend) { return *tallies_[backend]; }

  /// Returns the routine's outputs, which may be inputs, constants, or one tensor twice. Where it
  /// can, it writes straight into a tensor of `buffers` that has the output's type and shape.
  /// Throws on failure.
  std::vector<Tensor> run(Run& run, const Routine& routine, std::span<const Tensor> inputs,
                          std::span<const Tensor> buffers = {});

 private:
  /// The memory of one routine's run, kept for the next.
  struct Frame {
    Hasher key;
    std::vector<PlanInput> described;
    ReusedMemory memory;
    RegionCall call;
    std::vector<Tensor> arguments;  // of a host's step

    const Plan* plan = nullptr;
    std::byte* arena = nullptr;
    std::span<const Tensor> inputs;
    std::vector<Tensor> owned;

    const Port& port(PortId id) const { return plan->placement->ports[id]; }
    TenonTensor located(PortId id) const;
    Tensor tensor_at(PortId id) const;
  };
  class FrameLoan;

  PlanPtr plan_for(Run& run, const Routine& routine, Frame& frame);
  std::vector<Tensor> run_stage(Run& run, const Plan& plan, Frame& frame,
                                std::span<const Tensor> buffers);
  std::vector<Tensor> session_buffers(const SessionRun& session, const Plan& plan,
                                      std::span<const Tensor> inputs) const;
  /// The routine's outputs as its plan has them; none if it has several stages.
  std::vector<Value> describe(Run& run, const Routine& routine, std::span<const Tensor> inputs);
  void run_region(Run& run, const Step& step, const BoundRegion& region, Frame& frame);
  void run_host_step(Run& run, const Step& step, Frame& frame);

  Planner& planner_;
  std::vector<Tally::Row*> tallies_;
  std::mutex mutex_;
  std::list<Frame> idle_;
};

}  // namespace tenon
