#include "runtime/executor.hpp"

#include "base/error.hpp"
#include "runtime/control_flow.hpp"

namespace tenon {

Tensor copy_of(const Tensor& tensor) {
  return Tensor::copy(tensor.dtype(), tensor.shape(), tensor.data(), tensor.byte_size()).get();
}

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
    const std::lock_guard lock(executor_.mutex_);
    executor_.idle_.splice(executor_.idle_.begin(), held_);
  }

  Frame& frame() { return held_.front(); }

 private:
  Executor& executor_;
  std::list<Frame> held_;
};

void* Executor::Frame::data_at(const Port& port) const {
  if (port.home == Port::Home::Arena) return arena + port.index;
  if (port.home == Port::Home::Constant) {
    return const_cast<std::byte*>(port.value->constant->bytes.data());
  }
  const Tensor& tensor = port.home == Port::Home::Input ? inputs[port.index] : owned[port.index];
  return const_cast<void*>(tensor.data());
}

Tensor Executor::Frame::tensor_at(const Port& port) const {
  if (port.value == nullptr) return {};
  if (port.home == Port::Home::Input) return inputs[port.index];
  if (port.home == Port::Home::Owned) return owned[port.index];
  if (port.home == Port::Home::Constant) return port.value->constant->tensor();
  return Tensor::view(port.value->dtype, *port.value->shape, data_at(port)).get();
}

PlanPtr Executor::plan_for(Run& run, const Routine& routine, Frame& frame) {
  frame.described.clear();
  for (const Tensor& input : frame.inputs) {
    frame.described.push_back({input.dtype(),
                               input.shape(),
                               {static_cast<const std::byte*>(input.data()), input.byte_size()}});
  }
  const PlanRequest request{routine, frame.described, run.without};
  if (run.observer == nullptr) return planner_.plan_for(request, frame.key).get();
  PlanPtr& plan = run.observed[Planner::key_of(request, frame.key)];
  if (!plan) plan = planner_.plan_observed(request, run.observer->on_stage).get();
  return plan;
}

void Executor::run_region(Run& run, const Step& step, Frame& frame) {
  const auto located = [&](const Port& port) {
    TenonTensor tensor = port.tensor;
    tensor.data = frame.data_at(port);
    return tensor;
  };
  frame.call.clear();
  for (const Port& port : step.inputs) frame.call.add_input(located(port));
  for (const Port& port : step.outputs) {
    Tensor* owned = port.home == Port::Home::Owned ? &frame.owned[port.index] : nullptr;
    if (owned != nullptr && !port.value->is_static()) {
      frame.call.add_output(port.tensor, owned);
      continue;
    }
    if (owned != nullptr && owned->dtype() == DType::Undefined) {
      *owned = Tensor::allocate(port.value->dtype, *port.value->shape).get();
    }
    frame.call.add_output(located(port), nullptr);
  }

  Services& services = *planner_.setup().services;
  const OpenBackend& backend = planner_.backends().list[step.backend];
  const TraceScope trace(services.tracer, step.label, backend.id());
  const bool as_at_init = step.shape_id == step.pool->shape_id();
  const Status status = frame.call.execute(
      *step.pool, as_at_init ? *step.pool->request().graph : step.region->view.raw(), step.shape_id,
      *run.options[step.backend], services.threads);
  if (status) return;
  const ErrorCode code = status.error().code;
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
  if (plan->rest) return {};
  std::vector<Value> outputs(plan->outputs.size());
  std::ranges::transform(plan->outputs, outputs.begin(),
                         [](const Port& port) { return *port.value; });
  return outputs;
}

void Executor::run_control(Run& run, const Step& step, Frame& frame) {
  const TraceScope trace(planner_.setup().services->tracer, step.label);
  std::vector<Tensor> inputs(step.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = frame.tensor_at(step.inputs[i]);
  std::vector<Tensor> outputs;
  try {
    outputs = run_control_flow(
        *step.control, inputs,
        {[&](const Graph& body, auto given) { return this->run(run, planner_.body(body), given); },
         [&](const Graph& body, auto given) { return describe(run, planner_.body(body), given); }});
  } catch (const Exception& exception) {
    throw Exception(at_place(step.control->label(), exception.error()));
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i].value == nullptr) continue;
    // What passed through untouched may still lie in the arena.
    frame.owned[step.outputs[i].index] = outputs[i].owner() ? outputs[i] : copy_of(outputs[i]);
  }
}

std::vector<Tensor> Executor::run_stage(Run& run, const Plan& plan, Frame& frame,
                                        std::span<const Tensor> buffers) {
  if (run.observer != nullptr && run.observer->on_inputs) {
    const Graph& graph = plan.partition->graph;
    std::vector<Tensor> values(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i]] = frame.inputs[i];
    run.observer->on_inputs(*plan.partition, values);
  }
  frame.memory.reset();
  frame.arena = frame.memory.take(plan.arena_bytes);
  frame.owned.assign(plan.owned_count, {});
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Port& port = plan.outputs[i];
    if (port.home == Port::Home::Owned && port.value->is_static() &&
        buffers[i].dtype() == port.value->dtype && buffers[i].shape() == *port.value->shape) {
      frame.owned[port.index] = buffers[i];
    }
  }
  for (const Step& step : plan.steps) {
    if (step.control != nullptr) {
      run_control(run, step, frame);
    } else {
      run_region(run, step, frame);
    }
  }
  std::vector<Tensor> outputs(plan.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = frame.tensor_at(plan.outputs[i]);
  return outputs;
}

std::vector<Tensor> Executor::run(Run& run, const Routine& routine, std::span<const Tensor> inputs,
                                  std::span<const Tensor> buffers) {
  FrameLoan loan(*this);
  Frame& frame = loan.frame();
  frame.inputs = inputs;
  PlanPtr plan = plan_for(run, routine, frame);
  std::vector<Tensor> carried;
  while (plan->rest) {
    carried = run_stage(run, *plan, frame, {});
    frame.inputs = carried;
    plan = plan_for(run, *plan->rest, frame);
  }
  if (run.plan_only && &routine == &planner_.method() && !plan->has_control_flow()) return {};
  return run_stage(run, *plan, frame, buffers);
}

}  // namespace tenon
