#include <algorithm>
#include <tenon/module.hpp>

#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"

namespace tenon {
namespace {

using MethodPtr = std::shared_ptr<MethodState>;

// A swap must not quietly move work to the fallback: that is for the operator to ask for.
void require_same_service(MethodState& before, MethodState& after) {
  const MethodBackends& backends = after.planner().backends();
  const std::vector<BackendRecord> then = before.planner().records();
  const std::vector<BackendRecord> now = after.planner().records();
  const std::shared_ptr<Catalog> catalog = after.load().host->catalog();
  for (size_t old = 0; old < then.size(); ++old) {
    if (!then[old].used) continue;
    const Manifest& manifest = *before.planner().backends().list[old].manifest;
    const std::string& id = manifest.id;
    const auto backend = std::ranges::find(backends.list, id, &OpenBackend::id);
    if (backend != backends.list.end()) {
      const auto& failure = now[backend - backends.list.begin()].failure;
      if (failure && !then[old].failure) throw Exception(*failure);
      continue;
    }
    const auto absent =
        std::ranges::find(backends.absent, id, [](auto& entry) { return entry.first; });
    for (const BackendInfo& info : catalog->list(false)) {
      // A manifest that is no longer JSON has no id, and is known by its path.
      if (info.id.empty() && info.manifest == manifest.path) {
        raise(ErrorCode::BackendUnavailable, "{}: {}", id, info.reason);
      }
      if (absent != backends.absent.end() && info.id == id &&
          info.status != BackendStatus::Disabled) {
        raise(ErrorCode::BackendUnavailable, "{}: {}", id, absent->second);
      }
    }
  }
}

}  // namespace

// Every function throws on failure.
class ModuleState {
 public:
  ModuleState(const Host& host, Program loaded, LoadBackendOptionsMap options,
              LoadSettings settings)
      : program(std::move(loaded)),
        host_(Access::state(host)),
        options_(std::move(options)),
        settings_(std::move(settings)) {}

  const Services& services() const { return *host_->services; }
  const MethodMeta& meta() const {
    return Access::state(program)->method(program.default_method()).meta;
  }

  MethodPtr method(std::string_view name) {
    if (name.empty()) name = program.default_method();
    if (MethodPtr loaded = find(name)) return loaded;
    const std::lock_guard lock(loading_);
    if (MethodPtr loaded = find(name)) return loaded;
    return load_and_keep(name, options_);
  }

  void load_method(std::string_view name, const LoadBackendOptionsMap& options) {
    const std::lock_guard lock(loading_);
    load_and_keep(name.empty() ? program.default_method() : name, options);
  }

  void set_option(std::string_view backend_id, std::string_view key, const OptionValue& value) {
    const std::lock_guard lock(loading_);
    const std::vector<MethodPtr> served = served_by(backend_id);
    for (const MethodPtr& each : served) each->options().set(backend_id, key, value, false);
    for (const MethodPtr& each : served) each->options().set(backend_id, key, value);
    run_options_.set(backend_id, key, value);
  }

  OptionValue get_option(std::string_view backend_id, std::string_view key) {
    const MethodPtr preferred = method({});
    if (preferred->options().has_backend(backend_id))
      return preferred->options().get(backend_id, key);
    const std::lock_guard lock(loading_);
    return served_by(backend_id)[0]->options().get(backend_id, key);
  }

  void reload() {
    const std::lock_guard lock(loading_);
    Methods fresh;
    for (const auto& [name, old] : methods_) {
      const MethodPtr next = make(old->load());
      if (const auto shapes = old->latest_shapes()) next->prepare(*shapes);
      require_same_service(*old, *next);
      fresh[name] = next;
    }
    const std::lock_guard swapping(mutex_);
    methods_.swap(fresh);
  }

  const Program program;

 private:
  using Methods = std::map<std::string, MethodPtr, std::less<>>;

  MethodPtr find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    const auto found = methods_.find(name);
    return found == methods_.end() ? nullptr : found->second;
  }

  // If there is none, any method, which will say so.
  std::vector<MethodPtr> served_by(std::string_view backend_id) const {
    std::vector<MethodPtr> served;
    for (const auto& [name, loaded] : methods_) {
      if (loaded->options().has_backend(backend_id)) served.push_back(loaded);
    }
    if (served.empty()) served.push_back(methods_.begin()->second);
    return served;
  }

  MethodPtr make(const MethodLoad& load) const {
    auto made = std::make_shared<MethodState>(load);
    for (const auto& [backend_id, options] : run_options_) {
      if (!made->options().has_backend(backend_id)) continue;
      for (const auto& [key, value] : options) {
        try {
          made->options().set(backend_id, key, value);
        } catch (const Exception& exception) {  // a rollback keeps serving
          services().log.warning(
              formatted("an earlier set_option is dropped: {}", exception.what()));
        }
      }
    }
    made->prepare_fixed_shapes();
    return made;
  }

  MethodPtr load_and_keep(std::string_view name, const LoadBackendOptionsMap& options) {
    const MethodPtr made =
        make({Access::state(program), host_, std::string(name), options, settings_});
    MethodPtr replaced = made;  // let go of outside the lock
    const std::lock_guard lock(mutex_);
    methods_[std::string(name)].swap(replaced);
    return made;
  }

  std::shared_ptr<HostState> host_;
  LoadBackendOptionsMap options_;
  LoadSettings settings_;

  // Runs take only `mutex_`, so they never wait for a load. Changing `methods_` takes both.
  std::mutex loading_;
  std::mutex mutex_;
  Methods methods_;
  LoadBackendOptionsMap run_options_;
};

Result<Module> Module::load(const Host& host, const std::filesystem::path& file,
                            const LoadBackendOptionsMap& options, const LoadSettings& settings) {
  const Result<Program> program = Program::load(file);
  if (!program) return program.error();
  return load(host, *program, options, settings);
}

Result<Module> Module::load(const Host& host, const Program& program,
                            const LoadBackendOptionsMap& options, const LoadSettings& settings) {
  return public_call(*Access::state(host)->services, [&] {
    auto state = std::make_shared<ModuleState>(host, program, options, settings);
    state->method({});
    return Module(std::move(state));
  });
}

const Program& Module::program() const { return state_->program; }

const MethodMeta& Module::meta() const { return state_->meta(); }

Result<Method> Module::method(std::string_view name) const {
  return public_call(state_->services(),
                     [&] { return Access::make<Method>(state_->method(name)); });
}

Status Module::load_method(std::string_view name, const LoadBackendOptionsMap& options) const {
  return public_call(state_->services(), [&] { state_->load_method(name, options); });
}

Result<std::vector<Tensor>> Module::run(std::span<const Tensor> inputs) const {
  return run(std::string_view(), inputs, {});
}

Result<std::vector<Tensor>> Module::run(const NamedTensors& inputs) const {
  return run(std::string_view(), inputs, {});
}

Status Module::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  return run(inputs, outputs, {});
}

Result<std::vector<Tensor>> Module::run(std::string_view name,
                                        std::span<const Tensor> inputs) const {
  return run(name, inputs, {});
}

Result<std::vector<Tensor>> Module::run(std::string_view name, const NamedTensors& inputs) const {
  return run(name, inputs, {});
}

Status Module::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   const RunOptions& options) const {
  return public_call(state_->services(), [&] { method()->run(inputs, outputs, options).get(); });
}

Result<std::vector<Tensor>> Module::run(std::string_view name, std::span<const Tensor> inputs,
                                        const RunOptions& options) const {
  return public_call(state_->services(),
                     [&] { return state_->method(name)->run(inputs, {}, options); });
}

Result<std::vector<Tensor>> Module::run(std::string_view name, const NamedTensors& inputs,
                                        const RunOptions& options) const {
  return public_call(state_->services(), [&] { return method(name)->run(inputs, options).get(); });
}

Status Module::set_option(std::string_view backend_id, std::string_view key,
                          const OptionValue& value) const {
  return public_call(state_->services(), [&] { state_->set_option(backend_id, key, value); });
}

Result<OptionValue> Module::get_option(std::string_view backend_id, std::string_view key) const {
  return public_call(state_->services(), [&] { return state_->get_option(backend_id, key); });
}

Status Module::reload() const {
  const Status status = public_call(state_->services(), [&] { state_->reload(); });
  return status ? status : at_place("the module goes on as it was", status.error());
}

}  // namespace tenon
