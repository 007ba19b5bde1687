#include "runtime/method_state.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/arguments.hpp"
#include "runtime/stored_program.hpp"
#include "store/content_ids.hpp"

namespace tenon {
namespace {

void add_sorted(std::vector<int>& set, int item) {
  const auto at = std::ranges::lower_bound(set, item);
  if (at == set.end() || *at != item) set.insert(at, item);
}

}  // namespace

MethodBackends MethodState::admit(const Scope& scope) const {
  BackendRequest request{scope, load_.options, {}, !load_.compiled_as.empty(), load_.order};
  if (!source_.saved || load_.settings.replan || load_.order)
    return catalog_->open_backends(request).get();
  request.stored = source_.saved->backend_ids();
  Result<MethodBackends> backends = catalog_->open_backends(request);
  if (!backends && backends.error().code == ErrorCode::BackendUnavailable &&
      catalog_->open_backends({.scope = scope, .options = load_.options})) {
    raise(backends.error().code, "{}; replanning (--replan) partitions it for the backends here",
          backends.error().message);
  }
  for (OpenBackend& backend : backends->list) {
    adopt_compile_options(backend.options, *backend.manifest, *source_.saved);
  }
  return std::move(*backends);
}

std::unique_ptr<Planner> MethodState::make_planner() try {
  const bool compiling = !load_.compiled_as.empty();
  const Scope scope{load_.settings.name.empty() ? load_.program->name : load_.settings.name,
                    compiling ? load_.compiled_as : load_.method};
  const HostSettings& settings = catalog_->config().settings();
  // With an order of its own it is a tool's reference, not a model of the user's.
  if (!load_.order) catalog_->config().note_scope(scope, services().log);
  for (const std::string& warning : source_.model.warnings) {
    services().log.warning_once(formatted("{}: {}", load_.program->origin, warning));
  }
  auto planner = std::make_unique<Planner>(
      admit(scope), source_.model.source_nodes,
      MethodSetup{.services = load_.host->services, .scope = scope, .compiling = compiling},
      static_cast<size_t>(settings.plan_limit_mb) << 20U);

  auto graph = std::make_shared<Graph>(source_.model.graph);
  if (source_.saved) {
    verify_weights(source_, services());
    if (!compiling) planner->offer_saved(source_.saved, !load_.settings.replan && !load_.order);
  } else {
    if (!settings.cache_dir.empty() && !compiling) {
      work_cache_.emplace(settings, assign_content_ids(*graph));
      caching_ = true;
    }
    planner->simplify(*graph).get();
    // The ids that the constants will have when the program is read.
    if (compiling) assign_content_ids(*graph);
  }
  planner->set_model(std::move(graph)).get();
  return planner;
} catch (const Exception& exception) {
  throw Exception(at_place(load_.program->origin, exception.error()));
}

MethodState::MethodState(MethodLoad load)
    : load_(std::move(load)),
      source_(load_.program->method(load_.method)),
      catalog_(load_.host->catalog()),
      planner_(make_planner()),
      executor_(*planner_) {
  OptionViews views(planner_->backends().list.size());
  for (size_t i = 0; i < views.size(); ++i) views[i] = planner_->options_of(i);
  options_ = std::make_shared<const OptionViews>(std::move(views));
}

std::vector<int> MethodState::unusable_backends() const {
  std::vector<int> unusable;
  const std::vector<OpenBackend>& backends = planner_->backends().list;
  for (size_t i = 0; i < backends.size(); ++i) {
    if (!backends[i].required && !backends[i].instance->usable()) {
      unusable.push_back(static_cast<int>(i));
    }
  }
  return unusable;
}

PlanPtr MethodState::prepare(std::span<const Shape> shapes) {
  check_input_count(meta(), shapes.size());
  std::vector<PlanInput> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    element_count(shapes[i]).get();
    check_input_shape(meta().inputs()[i], shapes[i]);
    inputs.push_back({meta().inputs()[i].dtype, shapes[i]});
  }
  const auto is_untyped = [](const PlanInput& input) { return input.dtype == DType::Undefined; };
  if (planner_->method().needs_contents() || std::ranges::any_of(inputs, is_untyped))
    return nullptr;
  Hasher scratch;
  const std::vector<int> without = unusable_backends();
  const PlanRequest request{planner_->method(), inputs, without};
  PlanPtr plan = caching_.exchange(false) ? work_cache_->plan(*planner_, request).get()
                                          : planner_->plan_for(request, scratch).get();
  const std::lock_guard lock(mutex_);
  latest_shapes_.emplace(shapes.begin(), shapes.end());
  return plan;
}

void MethodState::prepare_for(std::span<const Tensor> inputs, std::vector<int>& without) {
  const MethodBackends& backends = planner_->backends();
  const LossWatch losses(backends);
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  if (!prepare(shapes)) caching_ = false;
  for (size_t i = 0; i < backends.list.size(); ++i) {
    if (losses.lost(i) && !backends.list[i].required) add_sorted(without, static_cast<int>(i));
  }
}

void MethodState::prepare_fixed_shapes() {
  std::vector<Shape> shapes;
  for (const ValueId id : source_.model.graph.inputs) {
    const Value& input = source_.model.graph.value(id);
    if (!input.is_static()) return;
    shapes.push_back(*input.shape);
  }
  prepare(shapes);
}

std::optional<std::vector<Shape>> MethodState::latest_shapes() {
  const std::lock_guard lock(mutex_);
  return latest_shapes_;
}

std::shared_ptr<const MethodState::OptionViews> MethodState::begin_run(
    std::span<const Tensor> inputs) {
  check_inputs(meta(), inputs);
  const std::lock_guard lock(mutex_);
  return options_;
}

void MethodState::note_shapes(std::span<const Tensor> inputs) {
  const std::lock_guard lock(mutex_);
  if (!latest_shapes_) latest_shapes_.emplace(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) (*latest_shapes_)[i] = inputs[i].shape();
}

std::vector<Tensor> MethodState::run(std::span<const Tensor> inputs,
                                     std::span<const Tensor> buffers) {
  const auto options = begin_run(inputs);
  const TraceScope trace(services().tracer, "run");
  Run run{.options = *options, .without = unusable_backends()};
  std::vector<Tensor> outputs;
  std::optional<Error> loss;
  while (true) {
    try {
      if (caching_) prepare_for(inputs, run.without);
      outputs = executor_.run(run, planner_->method(), inputs, buffers);
      break;
    } catch (const Exception& exception) {
      const int lost = std::exchange(run.lost, kNone);
      if (lost == kNone && loss) raise(loss->code, "{}\n{}", loss->message, exception.what());
      if (lost == kNone)
        throw Exception(with_dimension_conflict(exception.error(), meta(), inputs));
      if (planner_->backends().list[lost].required) throw;
      loss = exception.error();
      services().log.warning(loss->message + "; running again without this backend");
      add_sorted(run.without, lost);
    }
  }
  note_shapes(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An output with another holder is an input, a constant or a repeat of an earlier output.
    const bool has_buffer = i < buffers.size() && buffers[i].dtype() != DType::Undefined;
    if (!has_buffer && outputs[i].owner().use_count() != 1) outputs[i] = copy_of(outputs[i]);
  }
  return outputs;
}

std::vector<Tensor> MethodState::run_observed(std::span<const Tensor> inputs,
                                              const RunObserver& observer, bool plan_only) {
  const auto options = begin_run(inputs);
  Run run{.options = *options,
          .without = unusable_backends(),
          .observer = &observer,
          .plan_only = plan_only};
  std::vector<Tensor> outputs = executor_.run(run, planner_->method(), inputs);
  if (plan_only) outputs.clear();
  for (Tensor& output : outputs) output = copy_of(output);
  return outputs;
}

bool MethodState::has_backend(std::string_view backend_id) const {
  const std::vector<OpenBackend>& backends = planner_->backends().list;
  return std::ranges::find(backends, backend_id, &OpenBackend::id) != backends.end();
}

// The index of the backend, once the option is known to be its own and of the run stage.
size_t MethodState::run_stage_option(std::string_view backend_id, std::string_view key) const {
  const std::vector<OpenBackend>& backends = planner_->backends().list;
  const auto backend = std::ranges::find(backends, backend_id, &OpenBackend::id);
  std::vector<std::string> known;
  if (backend == backends.end()) {
    for (const OpenBackend& other : backends) known.push_back(other.id());
    raise(ErrorCode::NotFound, "backend {} does not serve this method, only {}",
          in_quotes(backend_id), join(known));
  }
  const OptionSpec* spec = backend->manifest->find_option(key);
  if (spec == nullptr) {
    for (const OptionSpec& other : backend->manifest->options) known.push_back(other.key);
    raise(ErrorCode::NotFound, "backend {} has no option {}{}", in_quotes(backend_id),
          in_quotes(key), did_you_mean(key, known));
  }
  if (spec->stage != OptionStage::Run) {
    raise(ErrorCode::InvalidArgument,
          "option {} of backend {} is of the {} stage, so it is fixed at load; only run-stage "
          "options are changed and read between runs",
          in_quotes(key), in_quotes(backend_id), stage_name(spec->stage));
  }
  return static_cast<size_t>(backend - backends.begin());
}

void MethodState::set_option(std::string_view backend_id, std::string_view key, OptionValue value,
                             bool commit) {
  const size_t index = run_stage_option(backend_id, key);
  const Manifest& manifest = *planner_->backends().list[index].manifest;
  EffectiveOption option{std::string(key), check_option(manifest, key, std::move(value)).get(),
                         OptionStage::Run, "set_option"};
  if (!commit) return;
  const std::lock_guard lock(mutex_);
  OptionViews views = *options_;
  OptionSet options = views[index]->options();
  std::erase_if(options, [&](const EffectiveOption& old) { return old.key == key; });
  options.insert(std::ranges::upper_bound(options, key, {}, &EffectiveOption::key),
                 std::move(option));
  views[index] = std::make_shared<const OptionView>(std::move(options));
  options_ = std::make_shared<const OptionViews>(std::move(views));
}

OptionValue MethodState::get_option(std::string_view backend_id, std::string_view key) {
  const size_t index = run_stage_option(backend_id, key);
  const std::lock_guard lock(mutex_);
  const OptionSet& options = (*options_)[index]->options();
  const auto found = std::ranges::find(options, key, &EffectiveOption::key);
  if (found != options.end()) return found->value;
  raise(ErrorCode::NotFound, "option {} of backend {} is not set and has no default",
        in_quotes(key), in_quotes(backend_id));
}

}  // namespace tenon
