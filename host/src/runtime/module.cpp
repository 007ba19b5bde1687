#include <algorithm>
#include <list>
#include <tenon/module.hpp>

#include "runtime/canary.hpp"
#include "runtime/changes.hpp"
#include "runtime/public_call.hpp"

namespace tenon {

// Every function throws on failure.
class ModuleState {
 public:
  ModuleState(const Host& host, Program loaded, LoadBackendOptionsMap options,
              LoadSettings settings)
      : host_(Access::state(host)),
        options_(std::move(options)),
        settings_(std::move(settings)),
        program_(std::move(loaded)) {}

  const Services& services() const { return *host_->services; }
  Counters counters() const { return tally_->read(); }

  Program program() {
    const std::lock_guard lock(mutex_);
    return program_;
  }

  const Program& lasting_program() {
    const std::lock_guard lock(mutex_);
    if (lent_programs_.empty() || Access::state(lent_programs_.back()) != Access::state(program_)) {
      lent_programs_.push_back(program_);
    }
    return lent_programs_.back();
  }

  const MethodMeta& lasting_meta() {
    const std::lock_guard lock(mutex_);
    if (!is_meta_lent_)
      lent_metas_.push_back(program_.method_meta(program_.default_method()).get());
    is_meta_lent_ = true;
    return lent_metas_.back();
  }

  void load_default_method() {
    const MethodLoad load = load_of(program_, program_.default_method(), options_);
    methods_[load.method] = settings_.canary ? tried(load, nullptr).method : planned(load);
  }

  MethodPtr method(std::string_view name) {
    if (MethodPtr loaded = find(name)) return loaded;
    const std::lock_guard lock(loading_);
    if (MethodPtr loaded = find(name)) return loaded;
    return load_and_keep(name, options_);
  }

  void load_method(std::string_view name, const LoadBackendOptionsMap& options) {
    const std::lock_guard lock(loading_);
    load_and_keep(name, options);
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

  ReloadReport reload(const ReloadOptions& options) {
    const std::lock_guard lock(loading_);
    ReloadReport report;
    Program next = reread(options.file, report);
    Methods fresh;
    for (const auto& [name, old] : methods_to_replace(next)) {
      const PassedVersion passed = tried(load_of(next, name, old->load().options), old.get());
      fresh[name] = passed.method;
      report.canary_cases += passed.cases;
      if (!passed.note.empty()) report.notes.push_back(passed.note);
      for (std::string& line : changes_between(*old, *passed.method)) {
        if (std::ranges::count(report.changes, line) == 0)
          report.changes.push_back(std::move(line));
      }
    }
    if (!options.file.empty()) file_ = std::filesystem::absolute(options.file);
    const std::lock_guard swapping(mutex_);
    methods_.swap(fresh);
    std::swap(program_, next);
    if (report.model_changed) is_meta_lent_ = false;
    return report;
  }

 private:
  using Methods = std::map<std::string, MethodPtr, std::less<>>;

  MethodPtr find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    const auto found = methods_.find(name.empty() ? program_.default_method() : name);
    return found == methods_.end() ? nullptr : found->second;
  }

  // The program that is serving, unless the file holds another.
  Program reread(const std::filesystem::path& given, ReloadReport& report) const {
    const std::filesystem::path& file = given.empty() ? file_ : given;
    if (file.empty()) return program_;
    Result<Program> loaded = Program::load(file);
    if (!loaded && given.empty() &&
        was_only_removed(*Access::state(program_), file, loaded.error())) {
      report.notes.push_back("the loaded model stays: " + loaded.error().message);
      services().log.warning(report.notes.back());
      return program_;
    }
    Program read = std::move(loaded).get();
    if (same_bytes(*Access::state(program_), *Access::state(read))) return program_;
    report.model_changed = true;
    report.changes.push_back("new model from " + printable(file.native()));
    return read;
  }

  // By their names in `next`, whose default method may have another name than the old one had.
  Methods methods_to_replace(const Program& next) const {
    Methods replaced = methods_;
    const std::string& old_default = program_.default_method();
    replaced.try_emplace(next.default_method(), methods_.at(old_default));
    if (!next.method_meta(old_default)) replaced.erase(old_default);
    return replaced;
  }

  MethodLoad load_of(const Program& source, std::string_view name,
                     const LoadBackendOptionsMap& options) const {
    MethodLoad load{Access::state(source), host_, std::string(name), options, settings_};
    load.parent_tally = tally_;
    return load;
  }

  PassedVersion tried(const MethodLoad& load, MethodState* old) const {
    return pass_canary({load, old, [this](const MethodLoad& each) { return make(each); }});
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
    return made;
  }

  MethodPtr planned(const MethodLoad& load) const {
    MethodPtr made = make(load);
    made->prepare_fixed_shapes();
    return made;
  }

  MethodPtr load_and_keep(std::string_view name, const LoadBackendOptionsMap& options) {
    if (name.empty()) name = program_.default_method();
    const MethodPtr made = planned(load_of(program_, name, options));
    MethodPtr replaced = made;  // let go of outside the lock
    const std::lock_guard lock(mutex_);
    methods_[std::string(name)].swap(replaced);
    return made;
  }

  std::shared_ptr<HostState> host_;
  LoadBackendOptionsMap options_;
  LoadSettings settings_;
  std::shared_ptr<Tally> tally_ = std::make_shared<Tally>();

  // Runs take only `mutex_`, so they never wait for a load. Changing the program or the
  // methods takes both.
  std::mutex loading_;
  std::mutex mutex_;
  Program program_;
  std::filesystem::path file_ = Access::state(program_)->file;
  Methods methods_;
  LoadBackendOptionsMap run_options_;
  // What callers may hold references to.
  std::list<Program> lent_programs_;
  std::list<MethodMeta> lent_metas_;
  bool is_meta_lent_ = false;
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
    state->load_default_method();
    return Module(std::move(state));
  });
}

const Program& Module::program() const { return state_->lasting_program(); }

Program Module::current_program() const { return state_->program(); }

const MethodMeta& Module::meta() const { return state_->lasting_meta(); }

std::vector<BackendVersion> Module::backends() const {
  return Access::make<Method>(state_->method({})).backends();
}

std::vector<BackendState> Module::backend_states() const {
  return state_->method({})->backend_states();
}

Counters Module::counters() const { return state_->counters(); }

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
  const Result<ReloadReport> report = reload({});
  return report ? Status() : report.error();
}

Result<ReloadReport> Module::reload(const ReloadOptions& options) const {
  auto report = public_call(state_->services(), [&] { return state_->reload(options); });
  return report ? std::move(report) : at_place("the module goes on as it was", report.error());
}

}  // namespace tenon
