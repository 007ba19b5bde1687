#include <algorithm>
#include <tenon/compile.hpp>

#include "plan/saving.hpp"
#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

std::vector<Shape> smallest_shapes(const MethodMeta& meta) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : meta.inputs()) {
    if (!input.shape) {
      raise(ErrorCode::InvalidArgument, "input {} has no declared rank; give its shape",
            in_quotes(input.name));
    }
    Shape& shape = shapes.emplace_back();
    for (const Dimension& dim : *input.shape) shape.push_back(dim.size < 0 ? 1 : dim.size);
  }
  return shapes;
}

StoredMethod compile_method(const CompileMethod& method, MethodLoad load) {
  load.program = Access::state(method.source);
  load.method = method.source_method;
  load.compiled_as = method.name;
  MethodState state(std::move(load));
  std::vector<std::vector<Shape>> all_shapes = method.shapes;
  if (all_shapes.empty()) all_shapes.push_back(smallest_shapes(state.meta()));
  std::vector<PlanPtr> plans;
  for (const std::vector<Shape>& shapes : all_shapes) {
    const PlanPtr plan = state.prepare(shapes);
    const auto has_body = [](const Step& step) { return step.control != nullptr; };
    if (!plan || plan->rest || std::ranges::any_of(plan->steps, has_body)) {
      state.services().log.warning_once(formatted(
          "method {} has control flow or shapes that depend on data; those parts are planned and "
          "compiled when it runs",
          in_quotes(method.name)));
    }
    if (plan && std::ranges::find(plans, plan) == plans.end()) plans.push_back(plan);
  }
  const Model& source = state.source().model;
  return {method.name,
          {*state.planner().method().graph, source.source_nodes, source.declared_outputs, {}},
          saved_work_of(state.planner().lineup(), plans)};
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
    write_program_file(program, file).get();
  });
}

}  // namespace tenon
