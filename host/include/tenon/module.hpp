// The convenient layer over Program and Method.
#pragma once

#include <tenon/program.hpp>
#include <tenon/session.hpp>

namespace tenon {

class ModuleState;

struct ReloadOptions {
  /// The model to move to. If empty, the file that the module has now is read again.
  std::filesystem::path file = {};
};

struct ReloadReport {
  bool model_changed = false;
  /// A line for each difference, such as "acme 1.0.0 -> 2.0.0". Empty if there was none.
  std::vector<std::string> changes = {};
  /// The cases of the config's `canary` that passed.
  size_t canary_cases = 0;
  /// What could not be read or tried.
  std::vector<std::string> notes = {};
};

/// A handle: copies share one module. Any number of threads may use it at once, and it may outlive
/// the Host handle that loaded it.
class TENON_API Module {
 public:
  /// Loads the default method now: `forward`, or else the program's first. Others load when first
  /// used, with the same options.
  static Result<Module> load(const Host& host, const std::filesystem::path& file,
                             const LoadBackendOptionsMap& options = {},
                             const LoadSettings& settings = {});
  static Result<Module> load(const Host& host, const Program& program,
                             const LoadBackendOptionsMap& options = {},
                             const LoadSettings& settings = {});

  /// The reference lasts as long as the module, so this model stays in memory after a reload.
  const Program& program() const;
  /// The same as a handle, which keeps the model only while it lives.
  Program current_program() const;
  /// The default method's. The reference lasts as long as the module.
  const MethodMeta& meta() const;
  std::vector<BackendVersion> backends() const;
  std::vector<BackendState> backend_states() const;
  /// Of all its methods, across reloads.
  Counters counters() const;
  /// The default method if `name` is empty. What is returned is not moved by a later reload().
  Result<Method> method(std::string_view name = {}) const;
  /// Loads a method with options of its own in place of the module's, replacing a loaded one.
  Status load_method(std::string_view name, const LoadBackendOptionsMap& options) const;

  /// See Method::run.
  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs) const;
  Result<std::vector<Tensor>> run(const NamedTensors& inputs) const;
  Status run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;
  Result<std::vector<Tensor>> run(std::string_view name, std::span<const Tensor> inputs) const;
  Result<std::vector<Tensor>> run(std::string_view name, const NamedTensors& inputs) const;

  /// The same five, with a way to stop.
  template <class = void>
  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs, const RunOptions& options) const {
    return run(std::string_view(), inputs, options);
  }
  template <class = void>
  Result<std::vector<Tensor>> run(const NamedTensors& inputs, const RunOptions& options) const {
    return run(std::string_view(), inputs, options);
  }
  Status run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
             const RunOptions& options) const;
  Result<std::vector<Tensor>> run(std::string_view name, std::span<const Tensor> inputs,
                                  const RunOptions& options) const;
  Result<std::vector<Tensor>> run(std::string_view name, const NamedTensors& inputs,
                                  const RunOptions& options) const;

  /// A stream of runs of the default method, with state between them. A later reload() does not
  /// move it.
  Result<Session> session(const SessionSettings& settings) const;

  /// Changes a `run`-stage option for every method. Other stages are refused by name.
  Status set_option(std::string_view backend_id, std::string_view key,
                    const OptionValue& value) const;
  Result<OptionValue> get_option(std::string_view backend_id, std::string_view key) const;

  /// Moves to the model's file as it is now, and to the plugins and config of the last
  /// Host::rescan(), if they pass a trial in workers. Runs in flight finish on the old version,
  /// which also goes on serving if this fails.
  Status reload() const;
  /// The same, and says what changed: `module.reload({})`.
  Result<ReloadReport> reload(const ReloadOptions& options) const;

 private:
  explicit Module(std::shared_ptr<ModuleState> state) : state_(std::move(state)) {}

  std::shared_ptr<ModuleState> state_;
};

}  // namespace tenon
