#include "runtime/fed_initializers.hpp"

#include <algorithm>

#include "runtime/arguments.hpp"
#include "runtime/method_state.hpp"

namespace tenon {
namespace {

std::shared_ptr<MethodState> load_with_inputs(MethodState& method,
                                              const std::vector<std::string>& names) {
  MethodLoad load = method.load();
  auto program = std::make_shared<ProgramState>();
  program->name = load.program->name;
  program->origin = load.program->origin;
  program->files = load.program->files;
  Model model = method.source().model.with_inputs(names);
  MethodMeta meta = describe_method(load.method, model, {});
  program->methods.push_back({std::move(meta), std::move(model), nullptr});
  load.program = std::move(program);
  load.parent_tally = method.planner().setup().tally;
  return std::make_shared<MethodState>(std::move(load));
}

void copy_run_options(MethodState& from, const CurrentOptions::Views& views, MethodState& to) {
  for (size_t i = 0; i < views.size(); ++i) {
    const std::string& backend = from.planner().backends().list[i].id();
    if (!to.options().has_backend(backend)) continue;
    for (const EffectiveOption& option : views[i]->options()) {
      if (option.stage == OptionStage::Run) to.options().set(backend, option.key, option.value);
    }
  }
}

}  // namespace

std::shared_ptr<MethodState> FedInitializers::method_for(MethodState& method,
                                                         const NamedTensors& inputs) {
  std::vector<std::string> names;
  for (const TensorInfo& info : method.meta().initializers()) {
    if (inputs.contains(info.name)) names.push_back(info.name);
  }
  if (names.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(variants_, names, &Variant::names);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
  } else {
    constexpr size_t kMostKept = 8;
    variants_.push_front({names, load_with_inputs(method, names), nullptr});
    if (variants_.size() > kMostKept) variants_.pop_back();
  }
  Variant& variant = variants_.front();
  if (auto views = method.options().views(); views != variant.options) {
    copy_run_options(method, *views, *variant.method);
    variant.options = std::move(views);
  }
  return variant.method;
}

}  // namespace tenon
