#include "runtime/executor.hpp"

#include "base/error.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/host_slice.hpp"

namespace tenon {

// Splicing list nodes moves a frame in and out of the pool with no allocation.
class Executor::FrameLoan {
 public:
  explicit FrameLoan(Executor& executor) : executor_(executor) {
    const std::lock_guard lock(executor.mutex_);
    if (executor.idle_.empty()) executor.idle_.emplace_front();
    held_.splice(held_.begin(), executor.idle_, executor.idle_.begin());
  }
  FrameLoan(const FrameLoan&) = delete;
  FrameLoan& operator=(const FrameLoan&) = delete;
  ~FrameLoan() {
    frame().owned.clear();
    frame().arguments.clear();
    const std::lock_guard lock(executor_.mutex_);
    // A burst of callers must not leave its arenas behind.
    constexpr size_t kMostIdleFrames = 8;
    if (executor_.idle_.size() >= kMostIdleFrames) return;
    executor_.idle_.splice(executor_.idle_.begin(), held_);
  }

  Frame& frame() { return held_.front(); }

 private:
  Executor& executor_;
  std::list<Frame> held_;
};

Executor::Executor(Planner& planner) : planner_(planner) {
  for (const OpenBackend& backend : planner.backends().list) {
    tallies_.push_back(&planner.setup().tally->row(backend.id(), backend.manifest->version,
                                                   backend.instance->restart_count()));
  }
}

TenonTensor Executor::Frame::located(PortId id) const {
  const Port& at = port(id);
  TenonTensor tensor = plan->ports[id].tensor;
  if (at.home == Port::Home::Arena) {
    tensor.data = arena + plan->ports[id].offset;
  } else if (at.home != Port::Home::Constant) {
    const Tensor& held = at.home == Port::Home::Input ? inputs[at.index] : owned[at.index];
    tensor.data = const_cast<void*>(held.data());
  }
  return tensor;
}

Tensor Executor::Frame::tensor_at(PortId id) const {
  if (id == kNone) return {};
  const Port& at = port(id);
  if (at.home == Port::Home::Input) return inputs[at.index];
  if (at.home == Port::Home::Owned) return owned[at.index];
  const BoundPort& bound = plan->ports[id];
  if (at.home == Port::Home::Constant) return bound.constant->tensor();
  const std::span<const int64_t> shape = bound.shape();
  return Tensor::view(at.value->dtype, {shape.begin(), shape.end()}, arena + bound.offset).get();
}

PlanPtr Executor::plan_for(Run& run, const Routine& routine, Frame& frame) {
  run.stop.check();
  frame.described.clear();
  for (const Tensor& input : frame.inputs) {
    frame.described.push_back({input.dtype(),
                               input.shape(),
                               {static_cast<const std::byte*>(input.data()), input.byte_size()}});
  }
  const PlanRequest request{routine, frame.described, run.without, &run.stop};
  if (run.observer == nullptr) return planner_.plan_for(request, frame.key);
  PlanPtr& plan = run.observed[Planner::key_of(request, frame.key)];
  if (!plan) plan = planner_.plan_observed(request, run.observer->on_stage);
  return plan;
}

void Executor::run_region(Run& run, const Step& step, const BoundRegion& region, Frame& frame) {
  frame.call.clear();
  if (run.session != nullptr) frame.call.lend(run.session->blocks);
  for (const PortId id : step.inputs) frame.call.add_input(frame.located(id));
  for (const PortId id : step.outputs) {
    const Port& port = frame.port(id);
    const BoundPort& bound = frame.plan->ports[id];
    Tensor* owned = port.home == Port::Home::Owned ? &frame.owned[port.index] : nullptr;
    if (owned != nullptr && !port.is_static) {
      frame.call.add_output(bound.tensor, owned);
      continue;
    }
    if (owned != nullptr && owned->dtype() == DType::Undefined) {
      *owned =
          Tensor::allocate(port.value->dtype, {bound.shape().begin(), bound.shape().end()}).get();
    }
    frame.call.add_output(frame.located(id), nullptr);
  }

  Services& services = *planner_.setup().services;
  const OpenBackend& backend = planner_.backends().list[step.backend];
  const TraceScope trace(services.tracer, step.label, backend.id());
  const int64_t began = now_ns();
  const Status status = frame.call.execute(*step.pool, *region.graph, region.shape_id,
                                           *run.options[step.backend], services.threads, &run.stop);
  tally_of(step.backend).add_call(now_ns() - began);
  if (status) {
    for (const PortId id : step.outputs) {
      if (frame.port(id).home == Port::Home::Owned) keep_strings(frame.owned[frame.port(id).index]);
    }
    return;
  }
  const ErrorCode code = status.error().code;
  if (code == ErrorCode::Cancelled) run.stop.check();
  if (code == ErrorCode::BackendLost || code == ErrorCode::TimedOut ||
      !backend.instance->usable()) {
    run.lost = step.backend;
  }
  throw Exception(at_place(formatted("{}, {}", backend.id(), step.label), status.error()));
}

std::vector<Value> Executor::describe(Run& run, const Routine& routine,
                                      std::span<const Tensor> inputs) {
  FrameLoan loan(*this);
  loan.frame().inputs = inputs;
  const PlanPtr plan = plan_for(run, routine, loan.frame());
  const Placement& placement = *plan->placement;
  if (placement.rest) return {};
  std::vector<Value> outputs;
  outputs.reserve(placement.outputs.size());
  for (const PortId id : placement.outputs) {
    const Value& placed = *placement.ports[id].value;
    const std::span<const int64_t> shape = plan->ports[id].shape();
    outputs.push_back({.name = placed.name, .dtype = placed.dtype});
    if (placed.shape) outputs.back().shape.emplace(shape.begin(), shape.end());
  }
  return outputs;
}

void Executor::run_host_step(Run& run, const Step& step, Frame& frame) try {
  const TraceScope trace(planner_.setup().services->tracer, step.label);
  frame.arguments.clear();
  for (const PortId id : step.inputs) frame.arguments.push_back(frame.tensor_at(id));
  // What passed through untouched may still lie in the arena.
  const auto keep = [&](PortId id, Tensor output) {
    if (id == kNone) return;
    frame.owned[frame.port(id).index] = output.owner() ? std::move(output) : copy_of(output);
  };
  if (step.host_node->is("Slice")) return keep(step.outputs[0], slice_on_host(frame.arguments));
  std::vector<Tensor> outputs = run_control_flow(
      *step.host_node, frame.arguments,
      {[&](const Graph& body, auto given) { return this->run(run, planner_.body(body), given); },
       [&](const Graph& body, auto given) { return describe(run, planner_.body(body), given); }});
  for (size_t i = 0; i < step.outputs.size(); ++i) keep(step.outputs[i], std::move(outputs[i]));
} catch (const Exception& exception) {
  throw Exception(at_place(step.host_node->label(), exception.error()));
}

std::vector<Tensor> Executor::run_stage(Run& run, const Plan& plan, Frame& frame,
                                        std::span<const Tensor> buffers) {
  const Placement& placement = *plan.placement;
  if (run.observer != nullptr && run.observer->on_inputs) {
    const Graph& graph = placement.partition->graph;
    std::vector<Tensor> values(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i]] = frame.inputs[i];
    run.observer->on_inputs(*placement.partition, values);
  }
  frame.plan = &plan;
  frame.memory.reset();
  frame.arena = frame.memory.take(plan.arena_bytes);
  frame.owned.clear();
  frame.owned.resize(placement.owned_count);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Port& port = placement.ports[placement.outputs[i]];
    if (port.home == Port::Home::Owned && port.is_static &&
        buffers[i].dtype() == port.value->dtype && buffers[i].dtype() != DType::String &&
        std::ranges::equal(buffers[i].shape(), plan.ports[placement.outputs[i]].shape())) {
      frame.owned[port.index] = buffers[i];
    }
  }
  for (size_t i = 0; i < placement.steps.size(); ++i) {
    const Step& step = placement.steps[i];
    if (i > 0) run.stop.check();
    if (step.host_node != nullptr) {
      run_host_step(run, step, frame);
    } else {
      run_region(run, step, plan.regions[i], frame);
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(placement.outputs.size());
  for (const PortId id : placement.outputs) outputs.push_back(frame.tensor_at(id));
  return outputs;
}

std::vector<Tensor> Executor::session_buffers(const SessionRun& session, const Plan& plan,
                                              std::span<const Tensor> inputs) const {
  const Placement& placement = *plan.placement;
  std::vector<bool> in_place(placement.ports.size());
  for (const Step& step : placement.steps) {
    if (step.host_node != nullptr) continue;
    if (!planner_.backends().list[step.backend].instance->traits().in_place) continue;
    for (const PortId id : step.outputs) in_place[id] = placement.ports[id].extends != kNone;
  }
  std::vector<Tensor> buffers(placement.outputs.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const PortId id = placement.outputs[i];
    const Port& port = placement.ports[id];
    if (port.home != Port::Home::Owned || !port.is_static) continue;
    buffers[i] =
        session.place(i, plan.ports[id].tensor, in_place[id] ? &inputs[port.extends] : nullptr);
  }
  return buffers;
}

std::vector<Tensor> Executor::run(Run& run, const Routine& routine, std::span<const Tensor> inputs,
                                  std::span<const Tensor> buffers) {
  FrameLoan loan(*this);
  Frame& frame = loan.frame();
  frame.inputs = inputs;
  PlanPtr plan = plan_for(run, routine, frame);
  std::vector<Tensor> carried;
  while (plan->placement->rest) {
    carried = run_stage(run, *plan, frame, {});
    frame.inputs = carried;
    plan = plan_for(run, *plan->placement->rest, frame);
  }
  if (run.plan_only && &routine == &planner_.method() && !plan->placement->has_host_steps()) {
    return {};
  }
  if (run.session != nullptr && &routine == &run.session->routine && run.session->place) {
    return run_stage(run, *plan, frame, session_buffers(*run.session, *plan, frame.inputs));
  }
  return run_stage(run, *plan, frame, buffers);
}

}  // namespace tenon
