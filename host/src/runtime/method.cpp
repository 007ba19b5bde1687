#include "runtime/arguments.hpp"
#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"

namespace tenon {

const MethodMeta& Method::meta() const { return state_->meta(); }

std::vector<BackendVersion> Method::backends() const {
  std::vector<BackendVersion> backends;
  for (const BackendState& backend : backend_states()) {
    if (backend.serving) backends.push_back({backend.id, backend.version});
  }
  return backends;
}

std::vector<BackendState> Method::backend_states() const { return state_->backend_states(); }

Counters Method::counters() const { return state_->planner().setup().tally->read(); }

Result<std::vector<Tensor>> Method::run(std::span<const Tensor> inputs) const {
  return run_with(inputs, {});
}

Result<std::vector<Tensor>> Method::run(const NamedTensors& inputs) const {
  return run_with(inputs, {});
}

Status Method::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  return run(inputs, outputs, {});
}

Result<std::vector<Tensor>> Method::run_with(std::span<const Tensor> inputs,
                                             const RunOptions& options) const {
  return public_call(state_->services(), [&] { return state_->run(inputs, {}, options); });
}

Result<std::vector<Tensor>> Method::run_with(const NamedTensors& inputs,
                                             const RunOptions& options) const {
  return public_call(state_->services(), [&] {
    const auto fed = state_->fed_initializers().method_for(*state_, inputs);
    MethodState& method = fed ? *fed : *state_;
    const auto ordered = guarded(
        [&]() -> Result<std::vector<Tensor>> { return in_declared_order(method.meta(), inputs); });
    if (!ordered) {
      method.planner().setup().tally->add(Tally::Event::Run);
      method.planner().setup().tally->add(Tally::Event::Failure);
    }
    return method.run(ordered.get(), {}, options);
  });
}

Status Method::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   const RunOptions& options) const {
  return public_call(state_->services(), [&] {
    check_buffers(meta(), inputs, outputs);
    std::vector<Tensor> results = state_->run(inputs, outputs, options);
    deliver(meta(), results, outputs);
  });
}

Status Method::prepare(std::span<const Shape> shapes) const {
  return public_call(state_->services(), [&] { state_->prepare(shapes); });
}

Status Method::set_option(std::string_view backend_id, std::string_view key,
                          OptionValue value) const {
  return public_call(state_->services(),
                     [&] { state_->options().set(backend_id, key, std::move(value)); });
}

Result<OptionValue> Method::get_option(std::string_view backend_id, std::string_view key) const {
  return public_call(state_->services(), [&] { return state_->options().get(backend_id, key); });
}

}  // namespace tenon
