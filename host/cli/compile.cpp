// tenon compile
#include <algorithm>
#include <boost/json/object.hpp>
#include <tenon/compile.hpp>

#include "base/error.hpp"
#include "model_job.hpp"
#include "runtime/arguments.hpp"
#include "terminal.hpp"
#include "tools/inputs.hpp"

namespace tenon::cli {
namespace {

// "NAME=MODEL", unless a file has that very name.
std::vector<CompileMethod> methods_to_compile(const Arguments& arguments) {
  const std::vector<std::string>& models = arguments.all("MODEL");
  std::vector<CompileMethod> methods;
  for (const std::string& model : models) {
    std::error_code ignored;
    const size_t equals =
        std::filesystem::exists(model, ignored) ? std::string::npos : model.find('=');
    const bool named = equals != std::string::npos;
    const std::filesystem::path file = model.substr(named ? equals + 1 : 0);
    const Program source = Program::load(file).get();
    std::vector<std::string> names = source.method_names();
    if (arguments.has("--method") && names.size() > 1) names = {arguments.one("--method")};
    if (named && names.size() > 1) {
      bad_usage(
          formatted("{} has several methods; pick one with --method", in_quotes(file.native())));
    }
    for (const std::string& own : names) {
      std::string name = own;
      if (named) {
        name = model.substr(0, equals);
      } else if (names.size() == 1) {
        name = models.size() > 1 ? file.stem().native() : arguments.one("--method", own);
      }
      methods.push_back({source, name, {}, own});
    }
  }
  return methods;
}

// The k-th shape of each input goes to the k-th plan, and an input's only shape to all of them.
void add_plan_shapes(CompileMethod& method, const std::vector<std::string>& flags,
                     std::vector<bool>& used) {
  const MethodMeta meta = method.source.method_meta(method.source_method).get();
  std::vector<std::vector<Shape>> given(meta.inputs().size());
  size_t plans = 1;
  for (size_t i = 0; i < flags.size(); ++i) {
    const auto names_it = [&](const TensorInfo& input) {
      return flags[i].starts_with(input.name + '=');
    };
    if (std::ranges::none_of(meta.inputs(), names_it) && flags[i].find('=') != std::string::npos)
      continue;
    ShapeFlag flag = parse_shape_flag(meta, flags[i]).get();
    given[flag.input].push_back(std::move(flag.shape));
    plans = std::max(plans, given[flag.input].size());
    used[i] = true;
  }
  for (size_t plan = 0; plan < plans; ++plan) {
    std::vector<std::optional<Shape>> known(given.size());
    for (size_t input = 0; input < given.size(); ++input) {
      const size_t count = given[input].size();
      if (count > 1 && count != plans) {
        bad_usage(formatted("input {} has {}; expected 1, or {} as another input has",
                            in_quotes(meta.inputs()[input].name), counted(count, "shape"), plans));
      }
      if (count > 0) known[input] = given[input][count == 1 ? 0 : plan];
    }
    method.shapes.push_back(complete_shapes(meta, known));
  }
}

int compile_models(const Arguments& arguments) {
  const Host host = open_terminal_host(arguments);
  std::vector<CompileMethod> methods = methods_to_compile(arguments);
  const std::vector<std::string>& flags = arguments.all("--shape");
  std::vector<bool> used(flags.size());
  for (CompileMethod& method : methods) add_plan_shapes(method, flags, used);
  for (size_t i = 0; i < flags.size(); ++i) {
    // For its message, which lists the inputs that there are.
    if (!used[i])
      parse_shape_flag(methods[0].source.method_meta(methods[0].source_method).get(), flags[i])
          .get();
  }

  const std::filesystem::path file = arguments.one("--output");
  std::error_code ignored;
  if (exists(file, ignored) && !is_regular_file(file, ignored)) {
    bad_usage(formatted("{}: expected a file to write", printable(file.native())));
  }
  for (const std::string& model : arguments.all("MODEL")) {
    if (file.extension() == ".tenon") break;  // a program may be compiled again in place
    refuse_to_replace(file, model);
    refuse_to_replace(file, model.substr(model.find('=') + 1));
  }
  compile(host, methods, file, arguments.one("--name")).get();

  const Program written = Program::load(file).get();
  boost::json::array described;
  for (const CompileMethod& method : methods) {
    const std::vector<std::string> backends = written.method_meta(method.name)->backends();
    described.push_back({{"name", method.name},
                         {"plans", method.shapes.size()},
                         {"backends", boost::json::array(backends.begin(), backends.end())}});
    if (arguments.json()) continue;
    print_line(formatted("{}: {} on {}", printable(method.name),
                         counted(method.shapes.size(), "plan"),
                         backends.empty() ? "no backend" : join(backends)));
  }
  const uintmax_t bytes = file_size(file);
  if (arguments.json()) {
    print_result_json({{"file", file.native()}, {"bytes", bytes}, {"methods", described}});
  } else {
    print_line(formatted("wrote {} ({:.1f} MiB)", printable(file.native()),
                         static_cast<double>(bytes) / (1U << 20U)));
  }
  return kDone;
}

const Registration kCompileCommand([] {
  return Command{
      .name = "compile",
      .summary = "Write a .tenon program",
      .examples = {"tenon compile model.onnx -o model.tenon",
                   "tenon compile encode=enc.onnx decode=dec.onnx -o t5.tenon --use acme",
                   "tenon compile bert.onnx -o bert.tenon --shape ids=1x64 --shape ids=1x128"},
      .parameters = {{"MODEL", "An ONNX file or a program; NAME=MODEL names its method",
                      Arity::Many},
                     {"-o,--output", "The program to write", Arity::One, "FILE", true}},
      .takes_model = true,
      .run = compile_models};
});

}  // namespace
}  // namespace tenon::cli
