#include "runtime/executor.hpp"

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/host_slice.hpp"

namespace tenon {
namespace {

// Whether a body's output is only handed on, to the next trip or out of its node.
bool is_handed_on(const Node& node, size_t output) {
  const int64_t own = std::ssize(node.inputs) - node.get_int(kCaptured);
  const auto at = static_cast<int64_t>(output);
  if (node.is("Loop")) return at >= 1 && at < own - 1;
  return node.is("If") || (node.is("Scan") && at < own - node.get_int("num_scan_inputs"));
}

// What a loop's body reads of the graphs around it.
std::span<const Tensor> captured_by_loop(const Node& node, std::span<const Tensor> arguments) {
  if (!node.is("Loop") && !node.is("Scan")) return {};
  return arguments.last(std::min<size_t>(node.get_int(kCaptured), arguments.size()));
}

}  // namespace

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
    frame().moved_inputs.clear();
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
    has_devices_ = has_devices_ || backend.instance->holds_values();
  }
}

Tensor& Executor::Frame::movable_input(size_t index) {
  if (inputs.data() != moved_inputs.data()) {
    moved_inputs.assign(inputs.begin(), inputs.end());
    inputs = moved_inputs;
  }
  return moved_inputs[index];
}

TenonTensor Executor::Frame::located(PortId id) const {
  const Port& at = port(id);
  TenonTensor tensor = plan->ports[id].tensor;
  if (at.home == Port::Home::Arena) {
    tensor.data = arena + plan->ports[id].offset;
  } else if (at.home != Port::Home::Constant) {
    point_at(tensor, at.home == Port::Home::Input ? inputs[at.index] : owned[at.index]);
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

template <class Move>
decltype(auto) Executor::crossing(Run& run, const Backend* device, const Move& move) const try {
  return move();
} catch (const Exception&) {
  const std::vector<OpenBackend>& backends = planner_.backends().list;
  for (int i = 0; i < std::ssize(backends); ++i) {
    // In a second try, the value is a session's, and a third would not bring it back.
    if (backends[i].instance.get() != device || std::ranges::count(run.without, i) > 0) continue;
    if (!device->usable()) run.lost = i;
  }
  throw;
}

const Tensor& Executor::fetch(Run& run, const Tensor& value) const {
  return crossing(run, device_of(value),
                  [&]() -> const Tensor& { return run.mirrors.on_host(value); });
}

TenonTensor Executor::region_input(Run& run, const Step& step, PortId id,
                                   const Frame& frame) const {
  TenonTensor tensor = frame.located(id);
  const Port& port = frame.port(id);
  if (!has_devices_ || port.home == Port::Home::Arena || port.home == Port::Home::Constant) {
    return tensor;
  }
  const Tensor& held =
      port.home == Port::Home::Input ? frame.inputs[port.index] : frame.owned[port.index];
  Backend& reader = *planner_.backends().list[step.backend].instance;
  if (const Backend* device = device_of(held)) {
    if (device != &reader) point_at(tensor, fetch(run, held));
  } else if (step.holds_values) {
    const Tensor* copy =
        crossing(run, &reader, [&] { return run.mirrors.on_device(held, reader); });
    if (copy != nullptr) point_at(tensor, *copy);
  }
  return tensor;
}

Tensor Executor::new_output(Run& run, PortId id, const Frame& frame) const {
  const Port& port = frame.port(id);
  const std::span<const int64_t> dims = frame.plan->ports[id].shape();
  Shape shape(dims.begin(), dims.end());
  if (port.device == kNone || run.observer != nullptr ||
      (!port.is_read_on_device && frame.stays[port.index] == 0)) {
    return Tensor::allocate(port.value->dtype, std::move(shape)).get();
  }
  Backend* device = planner_.backends().list[port.device].instance.get();
  return crossing(run, device, [&] { return allocate_near(device, port.value->dtype, shape); });
}

PlanPtr Executor::plan_for(Run& run, const Routine& routine, Frame& frame) {
  run.stop.check();
  for (size_t i = 0; has_devices_ && i < frame.inputs.size(); ++i) {
    if (device_of(frame.inputs[i]) == nullptr || i >= routine.decides_shape.size()) continue;
    if (routine.decides_shape[i]) frame.movable_input(i) = fetch(run, frame.inputs[i]);
  }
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
  for (const PortId id : step.inputs) frame.call.add_input(region_input(run, step, id, frame));
  for (const PortId id : step.outputs) {
    const Port& port = frame.port(id);
    const BoundPort& bound = frame.plan->ports[id];
    Tensor* owned = port.home == Port::Home::Owned ? &frame.owned[port.index] : nullptr;
    if (owned != nullptr && !port.is_static) {
      frame.call.add_output(bound.tensor, owned);
      continue;
    }
    if (owned != nullptr && owned->dtype() == DType::Undefined) *owned = new_output(run, id, frame);
    frame.call.add_output(frame.located(id), nullptr);
  }

  Services& services = *planner_.setup().services;
  const OpenBackend& backend = planner_.backends().list[step.backend];
  const BackendTraits& traits = backend.instance->traits();
  TraceScope trace(services.tracer, step.label, backend.id());
  const int64_t began = now_ns();
  const Status status = frame.call.execute(*step.pool, *region.graph, region.shape_id,
                                           *run.options[step.backend], services.threads, &run.stop);
  tally_of(step.backend).add_call(now_ns() - began);
  if (status) {
    if (traits.device_memory) trace.count(frame.call.crossing());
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
  } else if (code == ErrorCode::Unsupported && traits.declines_shapes &&
             planner_.backends().list.size() > 1) {
    run.lost = step.backend;
    run.declined = true;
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
  const Node& node = *step.host_node;
  for (size_t i = 0; has_devices_ && i < frame.arguments.size(); ++i) {
    Tensor& argument = frame.arguments[i];
    if (device_of(argument) != nullptr && !passes_to_body(node, i)) argument = fetch(run, argument);
  }
  // What passed through untouched may still lie in the arena.
  const auto keep = [&](PortId id, Tensor output) {
    if (id == kNone) return;
    frame.owned[frame.port(id).index] = output.owner() ? std::move(output) : copy_of(output);
  };
  if (node.is("Slice")) return keep(step.outputs[0], slice_on_host(frame.arguments));
  const Mirrors::Unchanging unchanging(run.mirrors, has_devices_
                                                        ? captured_by_loop(node, frame.arguments)
                                                        : std::span<const Tensor>());
  const MayStay handed_on = [&node](size_t output) { return is_handed_on(node, output); };
  // One capture, so that BodyRunner's functions allocate nothing.
  const struct {
    Executor& executor;
    Run& run;
    const MayStay& may_stay;
  } with = {*this, run, handed_on};
  std::vector<Tensor> outputs = run_control_flow(
      node, frame.arguments,
      {[&with](const Graph& body, auto given) {
         return with.executor.run(with.run, with.executor.planner_.body(body), given, {},
                                  with.may_stay);
       },
       [&](const Graph& body, auto given) { return describe(run, planner_.body(body), given); }});
  for (size_t i = 0; i < step.outputs.size(); ++i) keep(step.outputs[i], std::move(outputs[i]));
} catch (const Exception& exception) {
  throw Exception(at_place(step.host_node->label(), exception.error()));
}

std::vector<Tensor> Executor::run_stage(Run& run, const Plan& plan, Frame& frame,
                                        std::span<const Tensor> buffers, const MayStay& may_stay) {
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
  const auto stays = [&](size_t output) { return may_stay && may_stay(output); };
  if (has_devices_) frame.stays.assign(placement.owned_count, 0);
  for (size_t i = 0; has_devices_ && i < placement.outputs.size(); ++i) {
    const Port& port = placement.ports[placement.outputs[i]];
    if (port.device != kNone && stays(i)) frame.stays[port.index] = 1;
  }
  for (size_t i = 0; i < placement.steps.size(); ++i) {
    const Step& step = placement.steps[i];
    if (i > 0) run.stop.check();
    if (step.host_node != nullptr) {
      run_host_step(run, step, frame);
    } else {
      run_region(run, step, plan.regions[i], frame);
    }
    for (const PortId id : step.last_device_uses) frame.owned[frame.port(id).index] = {};
  }
  std::vector<Tensor> outputs;
  outputs.reserve(placement.outputs.size());
  for (const PortId id : placement.outputs) {
    Tensor& output = outputs.emplace_back(frame.tensor_at(id));
    const Backend* device = has_devices_ ? device_of(output) : nullptr;
    if (device == nullptr || stays(outputs.size() - 1)) continue;
    output = crossing(run, device, [&] { return run.mirrors.take_to_host(output); });
  }
  return outputs;
}

std::vector<Tensor> Executor::session_buffers(Run& run, const Plan& plan, Frame& frame) const {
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
    Backend* device =
        port.device == kNone ? nullptr : planner_.backends().list[port.device].instance.get();
    Tensor* extended = in_place[id] ? &frame.movable_input(port.extends) : nullptr;
    buffers[i] = crossing(run, device, [&] {
      return run.session->place(i, plan.ports[id].tensor, extended, device);
    });
  }
  return buffers;
}

std::vector<Tensor> Executor::run(Run& run, const Routine& routine, std::span<const Tensor> inputs,
                                  std::span<const Tensor> buffers, const MayStay& may_stay) {
  FrameLoan loan(*this);
  Frame& frame = loan.frame();
  frame.inputs = inputs;
  PlanPtr plan = plan_for(run, routine, frame);
  std::vector<Tensor> carried;
  while (plan->placement->rest) {
    const Routine& rest = *plan->placement->rest;
    carried =
        run_stage(run, *plan, frame, {}, [&rest](size_t i) { return !rest.decides_shape[i]; });
    frame.inputs = carried;
    plan = plan_for(run, *plan->placement->rest, frame);
  }
  if (run.plan_only && &routine == &planner_.method() && !plan->placement->has_host_steps()) {
    return {};
  }
  if (run.session != nullptr && &routine == &run.session->routine && run.session->place) {
    return run_stage(run, *plan, frame, session_buffers(run, *plan, frame), run.session->may_stay);
  }
  return run_stage(run, *plan, frame, buffers, may_stay);
}

}  // namespace tenon
