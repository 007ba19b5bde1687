// What a Method holds: its backends, its plans and its current options.
#pragma once

#include "runtime/executor.hpp"
#include "runtime/program_state.hpp"
#include "runtime/state.hpp"
#include "runtime/work_cache.hpp"

namespace tenon {

struct MethodLoad {
  std::shared_ptr<const ProgramState> program;
  std::shared_ptr<HostState> host;
  std::string method;
  LoadBackendOptionsMap options = {};
  LoadSettings settings = {};
  /// As in BackendRequest.
  std::optional<BackendOrder> order = {};
  /// Only when compiling: the name that the method will have.
  std::string compiled_as = {};
};

/// Safe to use from any thread. Every function throws on failure.
class MethodState {
 public:
  /// Admits the backends and simplifies the graph, and makes no plan.
  explicit MethodState(MethodLoad load);

  const MethodLoad& load() const { return load_; }
  const ProgramMethod& source() const { return source_; }
  const MethodMeta& meta() const { return source_.meta; }
  Planner& planner() { return *planner_; }
  Services& services() const { return *load_.host->services; }

  /// Null if the plan depends on an input's contents too.
  PlanPtr prepare(std::span<const Shape> shapes);
  /// Prepares for the declared shapes, if all are fixed.
  void prepare_fixed_shapes();
  /// Those of the latest run or prepare that succeeded.
  std::optional<std::vector<Shape>> latest_shapes();

  /// The results own their memory, unless they are `buffers`.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Tensor> buffers = {});
  std::vector<Tensor> run_observed(std::span<const Tensor> inputs, const RunObserver& observer,
                                   bool plan_only);

  /// Changes nothing unless `commit`.
  void set_option(std::string_view backend_id, std::string_view key, OptionValue value,
                  bool commit = true);
  OptionValue get_option(std::string_view backend_id, std::string_view key);
  bool has_backend(std::string_view backend_id) const;

 private:
  using OptionViews = std::vector<OptionViewPtr>;

  MethodBackends admit(const Scope& scope) const;
  std::unique_ptr<Planner> make_planner();
  /// Adds to `without` the backends that are lost over it.
  void prepare_for(std::span<const Tensor> inputs, std::vector<int>& without);
  void note_shapes(std::span<const Tensor> inputs);
  /// Checks the inputs, and returns the current options.
  std::shared_ptr<const OptionViews> begin_run(std::span<const Tensor> inputs);
  std::vector<int> unusable_backends() const;
  size_t run_stage_option(std::string_view backend_id, std::string_view key) const;

  MethodLoad load_;
  const ProgramMethod& source_;
  std::shared_ptr<Catalog> catalog_;
  std::optional<WorkCache> work_cache_;
  /// Whether the next plan is the first, and goes through the work cache.
  std::atomic<bool> caching_ = false;
  std::unique_ptr<Planner> planner_;
  Executor executor_;

  std::mutex mutex_;
  std::shared_ptr<const OptionViews> options_;
  std::optional<std::vector<Shape>> latest_shapes_;
};

}  // namespace tenon
