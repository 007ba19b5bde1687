#include "tools/verify.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "runtime/inspection.hpp"
#include "runtime/test_data.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

// The limit on depth also ends a loop of symbolic links.
void collect_cases(const fs::path& folder, int depth, std::vector<fs::path>& cases) {
  if (is_present(folder / "model.onnx") || is_present(folder / "test_data_set_0")) {
    return cases.push_back(folder);
  }
  if (depth == 0) return;
  for (const fs::path& inner : subfolders(folder)) collect_cases(inner, depth - 1, cases);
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
  const std::vector<Tensor> expected = read_outputs(meta, set, outputs);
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
