// Runs a method's plans.
#pragma once

#include <list>
#include <map>

#include "plan/planner.hpp"
#include "plan/region_call.hpp"
#include "runtime/inspection.hpp"
#include "runtime/mirrors.hpp"

namespace tenon {

/// Whether one of a routine's outputs may be returned on a device. Empty for none.
using MayStay = std::function<bool(size_t output)>;

/// What a session adds to a run.
struct SessionRun {
  const Routine& routine;
  /// May give memory for one of the routine's outputs. `extended`, if not null, is an input that
  /// the backend could extend in place, and may be replaced by a copy in the right memory. `device`
  /// is null unless the output is made on one, and could stay there.
  std::function<Tensor(size_t output, const TenonTensor& described, Tensor* extended,
                       Backend* device)>
      place;
  /// The session's memory that workers can map.
  std::vector<const SharedBlock*> blocks = {};
  MayStay may_stay = {};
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
  /// With `lost`: the backend is well, but cannot take these shapes.
  bool declined = false;

  /// If set, plans are made afresh for it, once each.
  const RunObserver* observer = nullptr;
  std::map<Digest, PlanPtr> observed = {};
  /// The method's last stage is not run, unless it has bodies to plan.
  bool plan_only = false;
  const SessionRun* session = nullptr;
  Mirrors mirrors = {};
};

/// Safe to use from any thread.
class Executor {
 public:
  explicit Executor(Planner& planner);

  Tally::Row& tally_of(size_t backend) { return *tallies_[backend]; }

  /// Returns the routine's outputs, which may be inputs, constants, or one tensor twice. Where it
  /// can, it writes straight into a tensor of `buffers` that has the output's type and shape.
  /// Inputs may lie on a device. Throws on failure.
  std::vector<Tensor> run(Run& run, const Routine& routine, std::span<const Tensor> inputs,
                          std::span<const Tensor> buffers = {}, const MayStay& may_stay = {});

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
    /// What `inputs` points to, if one of them had to move.
    std::vector<Tensor> moved_inputs;
    /// By index in `owned`: whether the stage's caller would take it on a device.
    std::vector<uint8_t> stays;

    Tensor& movable_input(size_t index);
    const Port& port(PortId id) const { return plan->placement->ports[id]; }
    TenonTensor located(PortId id) const;
    Tensor tensor_at(PortId id) const;
  };
  class FrameLoan;

  PlanPtr plan_for(Run& run, const Routine& routine, Frame& frame);
  std::vector<Tensor> run_stage(Run& run, const Plan& plan, Frame& frame,
                                std::span<const Tensor> buffers, const MayStay& may_stay);
  std::vector<Tensor> session_buffers(Run& run, const Plan& plan, Frame& frame) const;
  /// Runs `move`, which copies to or from a device, and notes it if that device is lost.
  template <class Move>
  decltype(auto) crossing(Run& run, const Backend* device, const Move& move) const;
  /// Of a value on a device; valid until the next call.
  const Tensor& fetch(Run& run, const Tensor& value) const;
  TenonTensor region_input(Run& run, const Step& step, PortId id, const Frame& frame) const;
  Tensor new_output(Run& run, PortId id, const Frame& frame) const;
  /// The routine's outputs as its plan has them; none if it has several stages.
  std::vector<Value> describe(Run& run, const Routine& routine, std::span<const Tensor> inputs);
  void run_region(Run& run, const Step& step, const BoundRegion& region, Frame& frame);
  void run_host_step(Run& run, const Step& step, Frame& frame);

  Planner& planner_;
  std::vector<Tally::Row*> tallies_;
  /// Whether any backend holds values on its device.
  bool has_devices_ = false;
  std::mutex mutex_;
  std::list<Frame> idle_;
};

}  // namespace tenon
