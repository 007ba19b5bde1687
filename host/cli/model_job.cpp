#include "model_job.hpp"

#include <algorithm>
#include <boost/json/value.hpp>

#include "base/text.hpp"
#include "npz.hpp"
#include "runtime/inspection.hpp"
#include "terminal.hpp"
#include "tools/inputs.hpp"

namespace tenon::cli {
namespace {

Host open_traced_host(const Arguments& arguments) {
  Host host = open_terminal_host(arguments);
  if (arguments.has("--trace")) host.start_trace();
  return host;
}

InputRequest input_request(const Arguments& arguments, bool random) {
  InputRequest request = {{}, arguments.all("--shape"), random || arguments.has("--random-inputs")};
  for (const std::string& text : arguments.all("--input")) {
    if (!is_npz(text)) {
      request.files.push_back(text);
    } else if (request.archive) {
      bad_usage("--input gives two .npz archives; give one, and NAME=FILE for any other input");
    } else {
      request.archive = open_npz(text);
    }
  }
  return request;
}

}  // namespace

std::vector<Parameter> model_job_parameters(const std::vector<Parameter>& more) {
  std::vector<Parameter> parameters = {
      {"MODEL", "An ONNX model or a .tenon program"},
      {"--input", "Read an input from a .npy or .pb file, or all of them from one FILE.npz",
       Arity::Many, "NAME=FILE"},
      {"--random-inputs", "Make up the inputs that have no file", Arity::Switch},
  };
  parameters.insert(parameters.end(), more.begin(), more.end());
  return parameters;
}

Parameter trace_parameter() {
  return {"--trace", "Write a trace that Perfetto opens", Arity::One, "FILE"};
}

Host open_terminal_host(const Arguments& arguments) {
  HostOptions options = arguments.host_options();
  options.log = terminal_log();
  return Host::open(options).get();
}

void refuse_to_replace(const std::filesystem::path& output, const std::filesystem::path& model) {
  std::error_code absent;
  if (!equivalent(output, model, absent)) return;
  bad_usage(formatted("{}: the output would replace the model", printable(output.native())));
}

LoadSettings settings_for(const Arguments& arguments, const Host& host) {
  LoadSettings settings = arguments.load_settings();
  for (const ModelSettings& model : deployment_of(host).models) {
    std::error_code absent;
    if (settings.name.empty() && equivalent(model.path, arguments.one("MODEL"), absent))
      settings.name = model.name;
  }
  return settings;
}

ModelJob::ModelJob(const Arguments& arguments)
    : arguments_(arguments),
      host_(open_traced_host(arguments)),
      program_(Program::load(arguments.one("MODEL")).get()),
      method_(arguments.one("--method", program_.default_method())) {
  for (const char* flag : {"--trace", "--html"})
    refuse_to_replace(arguments.one(flag), arguments.one("MODEL"));
}

std::string ModelJob::name() const {
  const std::string given = settings_for(arguments_, host_).name;
  return given.empty() ? program_.name() : given;
}

std::vector<Tensor> ModelJob::inputs(bool random) const {
  return gather_inputs(program_.method_meta(method_).get(), input_request(arguments_, random),
                       log_of(host_))
      .get();
}

NamedTensors ModelJob::named_inputs() const {
  return gather_named_inputs(program_.method_meta(method_).get(), input_request(arguments_, false),
                             log_of(host_));
}

Method ModelJob::load() const {
  return program_.load_method(host_, method_, {}, settings_for(arguments_, host_)).get();
}

Method ModelJob::load_for_inspection() const {
  return load_unplanned(program_, host_, method_, settings_for(arguments_, host_)).get();
}

std::vector<OutputFile> ModelJob::trace_files() const {
  if (!arguments_.has("--trace")) return {};
  return {{arguments_.one("--trace"), host_.stop_trace()}};
}

boost::json::array used_backends_json(const Method& method) {
  boost::json::array backends;
  for (const BackendVersion& used : backends_in_use(method)) {
    backends.push_back({{"id", used.id}, {"version", used.version}});
  }
  return backends;
}

std::string used_backends_text(const Method& method) {
  std::vector<std::string> names;
  for (const BackendVersion& used : backends_in_use(method)) {
    names.push_back(used.id + ' ' + printable(used.version));
  }
  return names.empty() ? "no backend" : join(names);
}

}  // namespace tenon::cli
