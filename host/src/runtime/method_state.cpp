#include "runtime/method_state.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/values.hpp"
#include "runtime/arguments.hpp"

namespace tenon {
namespace {

// A reload's trial at such shapes would reach no backend, so they are not remembered.
bool is_empty(const Shape& shape) { return std::ranges::count(shape, 0) > 0; }

void add_sorted(std::vector<int>& set, int item) {
  const auto at = std::ranges::lower_bound(set, item);
  if (at == set.end() || *at != item) set.insert(at, item);
}

}  // namespace

MethodState::MethodState(MethodLoad load)
    : load_(std::move(load)),
      source_(load_.program->method(load_.method)),
      loaded_(load_for_planning(load_, source_)),
      caching_(loaded_.work_cache.has_value()),
      executor_(planner()),
      options_(planner()) {}

std::vector<int> MethodState::unusable_backends() const {
  std::vector<int> unusable;
  const std::vector<OpenBackend>& backends = loaded_.planner->backends().list;
  for (size_t i = 0; i < backends.size(); ++i) {
    if (!backends[i].required && !backends[i].instance->usable()) {
      unusable.push_back(static_cast<int>(i));
    }
  }
  return unusable;
}

std::vector<BackendState> MethodState::backend_states() {
  const MethodBackends& backends = planner().backends();
  const std::vector<BackendRecord> records = planner().records();
  std::vector<BackendState> states;
  for (size_t i = 0; i < backends.list.size(); ++i) {
    const OpenBackend& backend = backends.list[i];
    std::string reason;
    if (records[i].failure && !records[i].used) reason = records[i].failure->message;
    if (!backend.instance->usable()) reason = backend.instance->why_unusable();
    states.push_back({backend.id(), backend.manifest->version, reason.empty(), reason,
                      backend.settings.isolated});
  }
  for (const auto& [node, places] : planner().node_places(unusable_backends())) {
    for (const int place : places) {
      if (place == kHostRuns || !states[place].serving) continue;
      states[place].nodes.push_back(source_.model.source_nodes.at(node).name);
    }
  }
  for (const auto& [id, reason] : backends.absent) states.push_back({.id = id, .reason = reason});
  return states;
}

PlanPtr MethodState::prepare(std::span<const Shape> shapes) {
  check_input_count(meta(), shapes.size());
  std::vector<PlanInput> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    element_count(shapes[i]).get();
    check_input_shape(meta().inputs()[i], shapes[i]);
    inputs.push_back({meta().inputs()[i].dtype, shapes[i]});
  }
  const auto is_untyped = [](const PlanInput& input) {
    return input.dtype == DType::Undefined || is_container(input.dtype);
  };
  if (planner().method().needs_contents() || std::ranges::any_of(inputs, is_untyped))
    return nullptr;
  Hasher scratch;
  const std::vector<int> without = unusable_backends();
  const PlanRequest request{planner().method(), inputs, without};
  PlanPtr plan = caching_.exchange(false) ? loaded_.work_cache->plan(planner(), request)
                                          : planner().plan_for(request, scratch);
  load_.program->require_intact();
  const std::lock_guard lock(mutex_);
  if (shapes.empty() || !std::ranges::all_of(shapes, is_empty))
    latest_shapes_.emplace(shapes.begin(), shapes.end());
  return plan;
}

void MethodState::prepare_for(std::span<const Tensor> inputs, std::vector<int>& without) {
  const MethodBackends& backends = planner().backends();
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
    if (!input.is_static() || input.content.optional) return;
    shapes.push_back(*input.shape);
  }
  prepare(shapes);
}

std::optional<std::vector<Shape>> MethodState::latest_shapes() {
  const std::lock_guard lock(mutex_);
  return latest_shapes_;
}

void MethodState::note_shapes(std::span<const Tensor> inputs) {
  if (!inputs.empty() && std::ranges::all_of(inputs, is_empty, &Tensor::shape)) return;
  const std::lock_guard lock(mutex_);
  if (!latest_shapes_) latest_shapes_.emplace(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) (*latest_shapes_)[i] = inputs[i].shape();
}

std::vector<Tensor> MethodState::run_surviving(Run& run, const Routine& routine,
                                               std::span<const Tensor> inputs,
                                               std::span<const Tensor> buffers) {
  std::optional<Error> loss;
  while (true) {
    try {
      const bool is_variant = run.session != nullptr && &routine != &planner().method();
      if (caching_ && !is_variant) prepare_for(inputs, run.without);
      std::vector<Tensor> outputs = executor_.run(run, routine, inputs, buffers);
      load_.program->require_intact();
      return outputs;
    } catch (const Exception& exception) {
      load_.program->require_intact();
      const int lost = std::exchange(run.lost, kNone);
      if (lost == kNone) {
        const ErrorCode code = exception.error().code;
        if (code == ErrorCode::Cancelled || code == ErrorCode::TimedOut) run.stop.check();
        if (loss) raise(loss->code, "{}\n{}", loss->message, exception.what());
        throw Exception(with_dimension_conflict(exception.error(), meta(), inputs));
      }
      const bool declined = std::exchange(run.declined, false);
      if (!declined && (planner().backends().list[lost].required || load_.trial_timeout_ms > 0)) {
        throw;
      }
      loss = exception.error();
      const std::string warning = loss->message + "; running again without this backend";
      declined ? services().log.warning_once(warning) : services().log.warning(warning);
      add_sorted(run.without, lost);
    }
  }
}

std::vector<Tensor> MethodState::run_some(Run& run, std::vector<size_t> wanted,
                                          std::span<const Tensor> inputs,
                                          std::span<const Tensor> buffers) {
  const size_t count = meta().outputs().size();
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  if (wanted.back() >= count) {
    raise(ErrorCode::InvalidArgument, "there is no output {}: the method has {}", wanted.back(),
          counted(count, "output"));
  }
  const Routine* partial = wanted.size() < count ? planner().method_for(wanted) : nullptr;
  const auto place_of = [&](size_t i) { return partial != nullptr ? i : wanted[i]; };
  std::vector<Tensor> chosen(partial != nullptr ? wanted.size() : count);
  for (size_t i = 0; i < wanted.size() && !buffers.empty(); ++i) {
    chosen[place_of(i)] = buffers[wanted[i]];
  }
  chosen = run_surviving(run, partial != nullptr ? *partial : planner().method(), inputs, chosen);
  std::vector<Tensor> outputs(buffers.begin(), buffers.end());
  outputs.resize(count);
  for (size_t i = 0; i < wanted.size(); ++i) outputs[wanted[i]] = std::move(chosen[place_of(i)]);
  return outputs;
}

void MethodState::count_fallbacks(const Run& run) {
  std::vector<int> missed = unusable_backends();  // one may have been lost while planning
  for (const int backend : run.without) add_sorted(missed, backend);
  for (const int backend : missed) executor_.tally_of(backend).add_fallback();
  if (!missed.empty()) planner().setup().tally->add(Tally::Event::Fallback);
}

std::vector<Tensor> MethodState::run(std::span<const Tensor> inputs,
                                     std::span<const Tensor> buffers, const RunOptions& options) {
  Tally& tally = *planner().setup().tally;
  try {
    std::vector<Tensor> outputs = run_uncounted(inputs, buffers, options);
    tally.add(Tally::Event::Run);
    return outputs;
  } catch (const std::exception&) {
    const bool is_late = options.deadline && std::chrono::steady_clock::now() >= *options.deadline;
    const ErrorCode code = current_error().code;
    const bool stopped = code == ErrorCode::Cancelled || (code == ErrorCode::TimedOut && is_late);
    tally.add(Tally::Event::Run);
    tally.add(stopped ? Tally::Event::Stop : Tally::Event::Failure);
    throw;
  }
}

std::vector<Tensor> MethodState::run_uncounted(std::span<const Tensor> inputs,
                                               std::span<const Tensor> buffers,
                                               const RunOptions& options) {
  check_inputs(meta(), inputs);
  const auto views = options_.views();
  const TraceScope trace(services().tracer, "run");
  const StopCheck stop(options);
  Run run{.options = *views, .stop = stop, .without = unusable_backends()};
  std::vector<Tensor> outputs = options.outputs.empty()
                                    ? run_surviving(run, planner().method(), inputs, buffers)
                                    : run_some(run, options.outputs, inputs, buffers);
  note_shapes(inputs);
  count_fallbacks(run);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An output may be an input, a constant or a repeat of an earlier output.
    const bool has_buffer = i < buffers.size() && buffers[i].dtype() != DType::Undefined;
    if (!has_buffer && outputs[i].dtype() != DType::Undefined) {
      outputs[i] = unshared(std::move(outputs[i]));
    }
  }
  return outputs;
}

std::vector<Tensor> MethodState::run_for_session(const SessionRun& session,
                                                 std::span<const Tensor> inputs,
                                                 const RunOptions& options) {
  const auto views = options_.views();
  const TraceScope trace(services().tracer, "run");
  const StopCheck stop(options);
  Run run{.options = *views, .stop = stop, .without = unusable_backends(), .session = &session};
  // A session's probe is a few sums of the host's own values, and not worth a transfer.
  const std::vector<OpenBackend>& backends = planner().backends().list;
  if (!session.place && std::ranges::count(backends, kFallbackId, &OpenBackend::id) > 0) {
    for (int i = 0; i < std::ssize(backends); ++i) {
      if (backends[i].instance->traits().device_memory) add_sorted(run.without, i);
    }
  }
  return run_surviving(run, session.routine, inputs, {});
}

std::vector<Tensor> MethodState::run_observed(std::span<const Tensor> inputs,
                                              const RunObserver& observer, bool plan_only) {
  check_inputs(meta(), inputs);
  const auto views = options_.views();
  const RunOptions none;
  const StopCheck stop(none);
  Run run{.options = *views,
          .stop = stop,
          .without = unusable_backends(),
          .observer = &observer,
          .plan_only = plan_only};
  std::vector<Tensor> outputs = executor_.run(run, planner().method(), inputs);
  if (plan_only) outputs.clear();
  for (Tensor& output : outputs) output = copy_of(output);
  return outputs;
}

}  // namespace tenon
