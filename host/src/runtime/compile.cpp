#include <algorithm>
#include <tenon/compile.hpp>

#include "plan/saving.hpp"
#include "runtime/arguments.hpp"
#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"
#include "runtime/rehearsal.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

StoredMethod compile_method(const CompileMethod& method, MethodLoad load) {
  load.program = Access::state(method.source);
  load.method = method.source_method;
  load.compiled_as = method.name;
  MethodState state(std::move(load));
  std::vector<std::vector<Shape>> all_shapes = method.shapes;
  if (all_shapes.empty()) {
    const std::vector<std::optional<Shape>> none(state.meta().inputs().size());
    all_shapes.push_back(complete_shapes(state.meta(), none));
  }
  std::vector<PlanPtr> plans;
  std::vector<std::vector<PlanInput>> unfinished;
  for (const std::vector<Shape>& shapes : all_shapes) {
    const PlanPtr plan = state.prepare(shapes);
    if (!plan || plan->placement->rest || plan->placement->has_host_steps()) {
      std::vector<PlanInput>& inputs = unfinished.emplace_back();
      for (size_t i = 0; i < shapes.size(); ++i) {
        inputs.push_back({state.meta().inputs()[i].dtype, shapes[i]});
      }
    }
    if (plan && std::ranges::find(plans, plan) == plans.end()) plans.push_back(plan);
  }
  Rehearsed later = rehearse(state.planner(), unfinished);
  std::erase_if(later.plans.known,
                [&](const PlanPtr& plan) { return std::ranges::count(plans, plan) > 0; });
  for (const std::string& gap : later.gaps) {
    state.services().log.warning_once(
        formatted("method {} is not stored whole; this is planned and compiled when it runs: {}",
                  in_quotes(method.name), gap));
  }
  const Model& source = state.source().model;
  return {method.name,
          {*state.planner().method().graph,
           source.source_nodes,
           source.declared_outputs,
           {},
           source.metadata},
          saved_work_of(state.planner().backends(), plans, later.plans)};
}

}  // namespace

Status compile(const Host& host, const std::vector<CompileMethod>& methods,
               const std::filesystem::path& file, const std::string& name,
               const LoadBackendOptionsMap& options) {
  return public_call(*Access::state(host)->services, [&] {
    if (methods.empty()) raise(ErrorCode::InvalidArgument, "a program needs at least one method");
    for (auto method = methods.begin(); method != methods.end(); ++method) {
      if (method->name.empty())
        raise(ErrorCode::InvalidArgument, "a method's name cannot be empty");
      if (std::ranges::find(methods.begin(), method, method->name, &CompileMethod::name) !=
          method) {
        raise(ErrorCode::InvalidArgument, "two methods are named {}", in_quotes(method->name));
      }
    }
    ProgramFile program{name.empty() ? methods[0].source.name() : name, {}};
    const MethodLoad load{.program = {},
                          .host = Access::state(host),
                          .method = {},
                          .options = options,
                          .settings = {.name = program.name, .replan = true}};
    for (const CompileMethod& method : methods) {
      program.methods.push_back(compile_method(method, load));
    }
    for (const CompileMethod& method : methods) Access::state(method.source)->require_intact();
    write_program_file(program, file).get();
  });
}

}  // namespace tenon
