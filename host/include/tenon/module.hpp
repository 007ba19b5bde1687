// The convenient layer over Program and Method.
#pragma once

#include <tenon/program.hpp>
#include <tenon/session.hpp>

namespace tenon {

class ModuleState;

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

  const Program& program() const;
  /// The default method's.
  const MethodMeta& meta() const;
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

  /// Moves to the plugins and config of the last Host::rescan(). Runs in flight finish on the old
  /// ones, which also go on serving if this fails.
  Status reload() const;

 private:
  explicit Module(std::shared_ptr<ModuleState> state) : state_(std::move(state)) {}

  std::shared_ptr<ModuleState> state_;
};

}  // namespace tenon
