#include "tools/verify.hpp"

#include <algorithm>
#include <boost/json.hpp>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "onnx/tensor_file.hpp"
#include "platform/files.hpp"
#include "runtime/inspection.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::error_code fault;
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, fault)) {
    std::error_code ignored;
    if (entry.is_directory(ignored)) found.push_back(entry.path());
  }
  if (fault) {
    raise(ErrorCode::NotFound, "{}: cannot list: {}", printable(folder.native()), fault.message());
  }
  std::ranges::sort(found);
  return found;
}

bool is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

// The limit on depth also ends a loop of symbolic links.
void collect_cases(const fs::path& folder, int depth, std::vector<fs::path>& cases) {
  if (is_present(folder / "model.onnx") || is_present(folder / "test_data_set_0")) {
    return cases.push_back(folder);
  }
  if (depth == 0) return;
  for (const fs::path& inner : subfolders(folder)) collect_cases(inner, depth - 1, cases);
}

Tolerance tolerance_of(const fs::path& folder, Tolerance tolerance) {
  const fs::path file = folder / "data.json";
  if (!is_present(file)) return tolerance;
  boost::json::error_code fault;
  const boost::json::value data = boost::json::parse(map_file(file).get().text(), fault);
  if (!data.is_object()) raise(ErrorCode::InvalidArgument, "data.json is not a JSON object");
  const auto number = [&](const char* key) -> std::optional<double> {
    const boost::json::value* found = data.get_object().if_contains(key);
    if (found == nullptr) return std::nullopt;
    if (!found->is_number())
      raise(ErrorCode::InvalidArgument, "data.json: {} is not a number", key);
    return found->to_number<double>();
  };
  tolerance.relative = number("rtol").value_or(tolerance.relative);
  tolerance.absolute = number("atol").value_or(tolerance.absolute);
  if (const auto share = number("same_answer")) tolerance.share = share;
  return tolerance;
}

// From `least` to `most` of them.
std::vector<fs::path> numbered_files(const fs::path& set, std::string_view kind, size_t least,
                                     size_t most) {
  const auto file = [&](size_t index) { return set / formatted("{}_{}.pb", kind, index); };
  std::vector<fs::path> files;
  while (is_present(file(files.size()))) files.push_back(file(files.size()));
  if (files.size() < least || files.size() > most) {
    raise(ErrorCode::InvalidArgument, "{} holds {}, and the model has {}",
          printable(set.filename().native()), counted(files.size(), kind), least);
  }
  return files;
}

// A file is for the input that its tensor names. Without names, the initializers come last.
NamedTensors read_inputs(const MethodMeta& meta, const fs::path& set) {
  std::vector<TensorInfo> infos = meta.inputs();
  infos.insert(infos.end(), meta.initializers().begin(), meta.initializers().end());
  const std::vector<fs::path> files =
      numbered_files(set, "input", meta.inputs().size(), infos.size());
  NamedTensors inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files.size() > meta.inputs().size()) {
      const std::string name = tensor_name_in(map_file(files[i]).get());
      const auto rest = std::span(infos).subspan(i);
      const auto named = std::ranges::find(rest, name, &TensorInfo::name);
      if (named != rest.end()) std::rotate(rest.begin(), named, named + 1);
    }
    const TensorInfo& info = infos[i];
    inputs[info.name] = read_value_file(files[i], info.dtype, meta.content_of(info.name)).get();
  }
  return inputs;
}

// The host's clear "no" to a model is a refusal, whether it calls the model unsupported or invalid.
template <class T>
T unless_refused(Result<T> result) {
  if (!result && result.error().code == ErrorCode::InvalidModel) {
    raise(ErrorCode::Unsupported, "{}", result.error().message);
  }
  return std::move(result).get();
}

// Whether the model has a random operator, and that makes this output differ from run to run.
bool is_random_output(const Method& method, const NamedTensors& inputs, size_t index,
                      const Tensor& first) {
  constexpr int kMoreRuns = 8;
  const auto draws = [](const SourceNode& node) { return is_random({.op = node.op}); };
  if (std::ranges::none_of(source_nodes_of(method), draws)) return false;
  for (int run = 0; run < kMoreRuns; ++run) {
    if (departure(method.run(inputs).get()[index], first, {})) return true;
  }
  return false;
}

void run_data_set(const Method& method, const fs::path& set, const Tolerance& tolerance) {
  const MethodMeta& meta = method.meta();
  const NamedTensors inputs = read_inputs(meta, set);
  const auto outputs = unless_refused(method.run(inputs));
  std::vector<Tensor> expected;
  for (const fs::path& file : numbered_files(set, "output", outputs.size(), outputs.size())) {
    const TensorInfo& info = meta.outputs()[expected.size()];
    const DType dtype =
        info.dtype == DType::Undefined ? outputs[expected.size()].dtype() : info.dtype;
    expected.push_back(read_value_file(file, dtype, meta.content_of(info.name)).get());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto how = departure(outputs[i], expected[i], tolerance)) {
      if (type_and_shape(outputs[i]) == type_and_shape(expected[i]) &&
          is_random_output(method, inputs, i, outputs[i])) {
        raise(ErrorCode::Unsupported, "output {} is random, so no recorded value can be compared",
              in_quotes(meta.outputs()[i].name));
      }
      raise(ErrorCode::Failed, "{}, output {}: {}", printable(set.filename().native()),
            in_quotes(meta.outputs()[i].name), *how);
    }
  }
}

}  // namespace

Result<std::vector<fs::path>> find_cases(const fs::path& folder) {
  return guarded([&]() -> Result<std::vector<fs::path>> {
    constexpr int kMaxDepth = 3;
    std::vector<fs::path> cases;
    collect_cases(folder, kMaxDepth, cases);
    if (!cases.empty()) return cases;
    return make_error(ErrorCode::NotFound,
                      "{}: no cases here; a case is a folder with model.onnx and test_data_set_0/",
                      printable(folder.native()));
  });
}

std::string_view verdict_name(CaseVerdict verdict) {
  if (verdict == CaseVerdict::Passed) return "passed";
  return verdict == CaseVerdict::Refused ? "refused" : "wrong";
}

Result<CaseResult> verify_case(const Host& host, const fs::path& folder,
                               const VerifySettings& settings) {
  CaseResult result;
  const Status status = guarded([&]() -> Status {
    const Program program = unless_refused(Program::load(folder / "model.onnx"));
    const Method method =
        unless_refused(program.load_method(host, kDefaultMethod, {}, settings.load));
    for (const OpenBackend& each : backends_of(method).list) result.opened.push_back(each.instance);
    const Tolerance tolerance = tolerance_of(folder, settings.tolerance);
    std::vector<fs::path> sets = subfolders(folder);
    std::erase_if(sets, [](const fs::path& set) {
      return !set.filename().native().starts_with("test_data_set");
    });
    if (sets.empty()) return make_error(ErrorCode::NotFound, "it has no test_data_set_N folder");
    for (const fs::path& set : sets) run_data_set(method, set, tolerance);
    for (const BackendVersion& used : backends_in_use(method)) result.backends.push_back(used.id);
    return {};
  });
  if (status) return result;
  const auto& [code, message] = status.error();
  if (code == ErrorCode::InvalidConfig || code == ErrorCode::BackendUnavailable) {
    return status.error();
  }
  return CaseResult{code == ErrorCode::Unsupported ? CaseVerdict::Refused : CaseVerdict::Wrong,
                    message};
}

}  // namespace tenon
