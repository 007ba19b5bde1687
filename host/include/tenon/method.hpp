// One graph of a program, bound to backends and ready to run.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <tenon/method_meta.hpp>
#include <tenon/monitoring.hpp>
#include <tenon/options.hpp>
#include <tenon/run_options.hpp>
#include <tenon/tensor.hpp>

namespace tenon {

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A backend that a method may place nodes on.
struct BackendVersion {
  std::string id;
  std::string version;
};

class MethodState;
class Session;
struct SessionSettings;

/// A handle: copies share one method. Any number of threads may run it at once.
class TENON_API Method {
 public:
  const MethodMeta& meta() const;
  /// Those that serve now, in the order that they are offered nodes.
  std::vector<BackendVersion> backends() const;
  /// The same with their nodes, and also those that are lost, set aside or were not admitted.
  std::vector<BackendState> backend_states() const;
  Counters counters() const;

  /// Inputs are in the order of meta().inputs(). Outputs own their memory, and can be fed back.
  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs) const;
  Result<std::vector<Tensor>> run(const NamedTensors& inputs) const;
  /// Writes into each of `outputs` that has a type, which must then have the output's type and
  /// shape and overlap no other tensor of the call. A default-constructed one is allocated.
  Status run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;

  /// The same three, with a way to stop. The templates only keep `run(inputs, {})` unambiguous.
  template <class = void>
  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs, const RunOptions& options) const {
    return run_with(inputs, options);
  }
  template <class = void>
  Result<std::vector<Tensor>> run(const NamedTensors& inputs, const RunOptions& options) const {
    return run_with(inputs, options);
  }
  Status run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
             const RunOptions& options) const;

  /// A stream of runs with state between them; see <tenon/session.hpp>.
  Result<Session> session(const SessionSettings& settings) const;

  /// Does ahead of time the planning that the first run at these input shapes would do.
  Status prepare(std::span<const Shape> shapes) const;

  /// Changes a `run`-stage option, for runs that start later. Other stages are refused by name.
  Status set_option(std::string_view backend_id, std::string_view key, OptionValue value) const;
  Result<OptionValue> get_option(std::string_view backend_id, std::string_view key) const;

 private:
  friend struct Access;
  explicit Method(std::shared_ptr<MethodState> state) : state_(std::move(state)) {}
  Result<std::vector<Tensor>> run_with(std::span<const Tensor> inputs,
                                       const RunOptions& options) const;
  Result<std::vector<Tensor>> run_with(const NamedTensors& inputs, const RunOptions& options) const;

  std::shared_ptr<MethodState> state_;
};

}  // namespace tenon
