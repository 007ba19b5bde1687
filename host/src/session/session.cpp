#include <algorithm>
#include <tenon/module.hpp>

#include "runtime/arguments.hpp"
#include "runtime/public_call.hpp"
#include "session/session_state.hpp"

namespace tenon {
namespace {

template <class Call>
auto session_call(const SessionState& state, const Call& call) {
  return public_call(state.form().method().services(), call);
}

/// `given` are in the order of the session's own inputs.
std::vector<Tensor> in_method_order(const SessionForm& form, std::span<const Tensor> given) {
  check_inputs(form.meta(), given);
  std::vector<Tensor> all(form.method().meta().inputs().size());
  for (size_t i = 0; i < given.size(); ++i) all[form.given()[i]] = given[i];
  return all;
}

}  // namespace

Result<Session> Method::session(const SessionSettings& settings) const {
  return public_call(state_->services(), [&] {
    return Access::make<Session>(
        std::make_shared<SessionState>(std::make_shared<const SessionForm>(state_, settings)));
  });
}

Result<Session> Module::session(const SessionSettings& settings) const {
  const Result<Method> loaded = method();
  if (!loaded) return loaded.error();
  return loaded->session(settings);
}

const MethodMeta& Session::meta() const { return state_->form().meta(); }

const MethodMeta& Session::method_meta() const { return state_->form().method().meta(); }

Result<std::vector<Tensor>> Session::run(std::span<const Tensor> inputs,
                                         const RunOptions& options) const {
  return session_call(
      *state_, [&] { return state_->run(in_method_order(state_->form(), inputs), options); });
}

Result<std::vector<Tensor>> Session::run(const NamedTensors& inputs,
                                         const RunOptions& options) const {
  return session_call(*state_, [&] {
    const SessionForm& form = state_->form();
    NamedTensors own = inputs;
    for (const Carried& state : form.carried()) own.erase(form.name_of(state));
    std::vector<Tensor> all = in_method_order(form, in_declared_order(form.meta(), own));
    for (const Carried& state : form.carried()) {
      const auto given = inputs.find(form.name_of(state));
      if (given != inputs.end()) all[state.input] = given->second;
    }
    return state_->run(std::move(all), options);
  });
}

Result<NamedTensors> Session::state() const {
  return session_call(*state_, [&] { return state_->values(); });
}

int64_t Session::length() const { return state_->length(); }

std::vector<std::string> Session::caches() const {
  std::vector<std::string> names;
  for (const Carried& state : state_->form().carried()) {
    if (state.kind == Carried::Kind::Cache) names.push_back(state_->form().name_of(state));
  }
  return names;
}

void Session::reset() const { state_->reset(); }

Status Session::rewind(size_t runs) const {
  return session_call(*state_, [&] { state_->rewind(runs); });
}

Status Session::truncate(int64_t length) const {
  return session_call(*state_, [&] { state_->truncate(length); });
}

Result<Session> Session::clone() const {
  return session_call(*state_, [&] { return Access::make<Session>(state_->clone()); });
}

}  // namespace tenon
