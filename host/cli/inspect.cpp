// tenon inspect
#include <boost/json/object.hpp>

#include "base/error.hpp"
#include "model_job.hpp"
#include "runtime/arguments.hpp"
#include "runtime/inspection.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

boost::json::value dimension_json(const Dimension& dim) {
  if (dim.size >= 0) return dim.size;
  return dim.name.empty() ? boost::json::value() : boost::json::value(dim.name);
}

boost::json::array tensor_infos_json(const std::vector<TensorInfo>& infos) {
  boost::json::array list;
  for (const TensorInfo& info : infos) {
    boost::json::object item = {
        {"name", info.name}, {"dtype", dtype_name(info.dtype)}, {"shape", nullptr}};
    if (info.shape) {
      boost::json::array& dims = item["shape"].emplace_array();
      for (const Dimension& dim : *info.shape) dims.push_back(dimension_json(dim));
    }
    list.push_back(std::move(item));
  }
  return list;
}

void print_method_meta(const MethodMeta& meta) {
  print_line("method " + coloured(Colour::Bold, printable(meta.name())));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [role, infos] :
       {std::pair("input", &meta.inputs()), {"output", &meta.outputs()}}) {
    for (const TensorInfo& info : *infos)
      rows.push_back({role, printable(info.name), declared_text(info)});
  }
  print_columns(rows, "  ");
  if (meta.num_backends() > 0) print_line("  compiled for " + printable(join(meta.backends())));
}

int inspect_file(const Arguments& arguments) {
  const Host host = open_terminal_host(arguments);
  const Program program = Program::load(arguments.one("FILE")).get();
  // Folding can take much memory, and changes the answer only if a backend needs its results.
  Status runnable = check_runnable(program, host, arguments.load_settings(), false);
  if (!runnable) runnable = check_runnable(program, host, arguments.load_settings(), true);
  boost::json::array methods;
  if (!arguments.json()) print_line(coloured(Colour::Bold, printable(program.name())));
  for (const std::string& name :
       arguments.has("--method") ? arguments.all("--method") : program.method_names()) {
    const MethodMeta meta = program.method_meta(name).get();
    if (!arguments.json()) print_method_meta(meta);
    methods.push_back(
        {{"name", name},
         {"inputs", tensor_infos_json(meta.inputs())},
         {"outputs", tensor_infos_json(meta.outputs())},
         {"backends", boost::json::array(meta.backends().begin(), meta.backends().end())}});
  }
  if (arguments.json()) {
    print_result_json({{"name", program.name()},
                       {"methods", methods},
                       {"runnable", runnable.ok()},
                       {"reason", runnable.error().message}});
  } else {
    print_line(runnable ? coloured(Colour::Green, "runs here")
                        : coloured(Colour::Red, "cannot run here: ") + runnable.error().message);
  }
  return kDone;
}

const Registration kInspectCommand([] {
  return Command{.name = "inspect",
                 .summary = "Describe a model or a program, and say whether it runs here",
                 .examples = {"tenon inspect model.onnx", "tenon inspect npu.tenon --json"},
                 .parameters = {{"FILE", "An ONNX file or a .tenon program"}},
                 .takes_model = true,
                 .run = inspect_file};
});

}  // namespace
}  // namespace tenon::cli
