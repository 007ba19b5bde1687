// Opens the backends for one of a program's methods, and gets its graph ready to plan.
#pragma once

#include "plan/planner.hpp"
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
  /// False to compute no constant, for a tool that only reads the model.
  bool fold = true;
  /// As in BackendRequest.
  int64_t trial_timeout_ms = 0;
  /// Also counts what this method does.
  std::shared_ptr<Tally> parent_tally = {};

  /// Picks the config's section.
  const std::string& model_name() const {
    return settings.name.empty() ? program->name : settings.name;
  }
};

struct LoadedMethod {
  /// Kept for as long as the backends that it opened.
  std::shared_ptr<Catalog> catalog;
  std::unique_ptr<Planner> planner;
  /// Set if the config has a `cache_dir` that applies.
  std::optional<WorkCache> work_cache;
};

/// Makes no plan. `source` must outlive the result. Throws on failure.
LoadedMethod load_for_planning(const MethodLoad& load, const ProgramMethod& source);

}  // namespace tenon
