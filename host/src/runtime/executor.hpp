// Runs a method's plans.
#pragma once

#include "plan/planner.hpp"
#include "plan/region_call.hpp"
#include "runtime/inspection.hpp"

namespace tenon {

/// One run, or one try of it.
struct Run {
  /// For each backend, with the run stage's at their current values.
  std::span<const OptionViewPtr> options;
  /// The backends to do without, in order.
  std::vector<int> without = {};
  /// Set when a step fails because its backend is gone.
  int lost = kNone;

  /// If set, plans are made afresh for it, once each.
  const RunObserver* observer = nullptr;
  std::map<Digest, PlanPtr> observed = {};
  /// The method's last stage is not run, unless it has bodies to plan.
  bool plan_only = false;
};

/// Safe to use from any thread.
class Executor {
 public:
  explicit Executor(Planner& planner) : planner_(planner) {}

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
    std::byte* arena = nullptr;
    std::span<const Tensor> inputs;
    std::vector<Tensor> owned;
    RegionCall call;

    void* data_at(const Port& port) const;
    Tensor tensor_at(const Port& port) const;
  };
  class FrameLoan;

  PlanPtr plan_for(Run& run, const Routine& routine, Frame& frame);
  std::vector<Tensor> run_stage(Run& run, const Plan& plan, Frame& frame,
                                std::span<const Tensor> buffers);
  /// The routine's outputs as its plan has them; none if it has several stages.
  std::vector<Value> describe(Run& run, const Routine& routine, std::span<const Tensor> inputs);
  void run_region(Run& run, const Step& step, Frame& frame);
  void run_control(Run& run, const Step& step, Frame& frame);

  Planner& planner_;
  std::mutex mutex_;
  std::list<Frame> idle_;
};

/// A tensor with memory of its own.
Tensor copy_of(const Tensor& tensor);

}  // namespace tenon
