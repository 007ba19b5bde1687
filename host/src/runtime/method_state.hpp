// What a Method holds: its backends, its plans and its current options.
#pragma once

#include "runtime/current_options.hpp"
#include "runtime/executor.hpp"
#include "runtime/fed_initializers.hpp"
#include "runtime/method_loading.hpp"

namespace tenon {

/// Safe to use from any thread. Every function throws on failure.
class MethodState {
 public:
  /// Admits the backends and simplifies the graph, and makes no plan.
  explicit MethodState(MethodLoad load);

  const MethodLoad& load() const { return load_; }
  const ProgramMethod& source() const { return source_; }
  const MethodMeta& meta() const { return source_.meta; }
  Planner& planner() { return *loaded_.planner; }
  CurrentOptions& options() { return options_; }
  FedInitializers& fed_initializers() { return fed_initializers_; }
  Services& services() const { return *load_.host->services; }

  /// The backends that are open, in order, and then those that are not.
  std::vector<BackendState> backend_states();

  /// Null if the plan depends on an input's contents too.
  PlanPtr prepare(std::span<const Shape> shapes);
  /// Prepares for the declared shapes, if all are fixed.
  void prepare_fixed_shapes();
  /// Those of the latest run or prepare that succeeded.
  std::optional<std::vector<Shape>> latest_shapes();

  /// The results own their memory, unless they are `buffers`.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Tensor> buffers,
                          const RunOptions& options);
  /// The inputs are not checked, and the results may share their memory with anything.
  std::vector<Tensor> run_for_session(const SessionRun& session, std::span<const Tensor> inputs,
                                      const RunOptions& options);
  std::vector<Tensor> run_observed(std::span<const Tensor> inputs, const RunObserver& observer,
                                   bool plan_only);

 private:
  std::vector<Tensor> run_uncounted(std::span<const Tensor> inputs, std::span<const Tensor> buffers,
                                    const RunOptions& options);
  void count_fallbacks(const Run& run);
  /// Adds to `without` the backends that are lost over it.
  void prepare_for(std::span<const Tensor> inputs, std::vector<int>& without);
  /// Runs again without each backend that is lost on the way.
  std::vector<Tensor> run_surviving(Run& run, const Routine& routine,
                                    std::span<const Tensor> inputs,
                                    std::span<const Tensor> buffers);
  std::vector<Tensor> run_some(Run& run, std::vector<size_t> wanted, std::span<const Tensor> inputs,
                               std::span<const Tensor> buffers);
  void note_shapes(std::span<const Tensor> inputs);
  std::vector<int> unusable_backends() const;

  MethodLoad load_;
  const ProgramMethod& source_;
  LoadedMethod loaded_;
  /// Whether the next plan is the first, and goes through the work cache.
  std::atomic<bool> caching_;
  Executor executor_;
  CurrentOptions options_;
  FedInitializers fed_initializers_;

  std::mutex mutex_;
  std::optional<std::vector<Shape>> latest_shapes_;
};

}  // namespace tenon
