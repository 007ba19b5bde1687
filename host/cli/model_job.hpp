// What run, bench, explain and compare share: a host, a model's method, and its inputs.
#pragma once

#include <boost/json/array.hpp>

#include "command.hpp"
#include "output_files.hpp"

namespace tenon::cli {

/// MODEL, --input and --random-inputs, followed by `more`.
std::vector<Parameter> model_job_parameters(const std::vector<Parameter>& more);
Parameter trace_parameter();

/// A host that logs clear of the progress line. Throws.
Host open_terminal_host(const Arguments& arguments);

/// Throws a usage error if the two are one file.
void refuse_to_replace(const std::filesystem::path& output, const std::filesystem::path& model);

/// With no --name, the model has that of the config's section whose `path` is its file.
LoadSettings settings_for(const Arguments& arguments, const Host& host);

/// All of its calls throw.
class ModelJob {
 public:
  /// Opens the host, starts the trace if one is asked for, and reads the model.
  explicit ModelJob(const Arguments& arguments);

  const Host& host() const { return host_; }
  const Program& program() const { return program_; }
  /// The model's name, as the config knows it.
  std::string name() const;

  /// Inputs with no file are random if `random` is set or --random-inputs was given.
  std::vector<Tensor> inputs(bool random) const;
  /// By name, so that --input may also feed an initializer.
  NamedTensors named_inputs() const;
  Method load() const;
  /// With no plan made yet.
  Method load_for_inspection() const;
  /// Stops the trace. Empty unless one was asked for.
  std::vector<OutputFile> trace_files() const;

 private:
  const Arguments& arguments_;
  Host host_;
  Program program_;
  std::string method_;
};

/// The backends that the method has given nodes to so far.
boost::json::array used_backends_json(const Method& method);
std::string used_backends_text(const Method& method);

}  // namespace tenon::cli
