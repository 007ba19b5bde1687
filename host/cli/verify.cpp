// tenon verify
#include "tools/verify.hpp"

#include <map>

#include "base/text.hpp"
#include "model_job.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

std::string case_name(const std::filesystem::path& folder) {
  const auto whole = std::filesystem::absolute(folder).lexically_normal();
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

void print_case(const std::string& name, const CaseResult& result) {
  const bool is_wrong = result.verdict == CaseVerdict::Wrong;
  print_line(formatted("{} {}: {}",
                       coloured(is_wrong ? Colour::Red : Colour::Yellow,
                                formatted("{:<7}", verdict_name(result.verdict))),
                       printable(name), result.reason));
}

int verify_cases(const Arguments& arguments) {
  const Host host = open_terminal_host(arguments);
  VerifySettings settings = {arguments.load_settings()};
  if (arguments.has("--same-answer")) settings.tolerance = Tolerance::same_answer();
  std::vector<std::filesystem::path> folders;
  for (const std::string& given : arguments.all("DIR")) {
    const auto found = find_cases(given).get();
    folders.insert(folders.end(), found.begin(), found.end());
  }

  std::map<CaseVerdict, size_t> counts;
  boost::json::array cases;
  Progress progress;
  std::vector<std::shared_ptr<Backend>> kept_open;
  for (const std::filesystem::path& folder : folders) {
    const std::string name = case_name(folder);
    progress.show(cases.size() + 1, folders.size(), name);
    const CaseResult result = verify_case(host, folder, settings).get();
    if (!result.opened.empty()) kept_open = result.opened;
    ++counts[result.verdict];
    cases.push_back(
        {{"name", name},
         {"path", folder.native()},
         {"verdict", verdict_name(result.verdict)},
         {"reason", result.reason},
         {"backends", boost::json::array(result.backends.begin(), result.backends.end())}});
    if (!arguments.json() && result.verdict != CaseVerdict::Passed) print_case(name, result);
  }

  const size_t passed = counts[CaseVerdict::Passed];
  const size_t refused = counts[CaseVerdict::Refused];
  const size_t wrong = counts[CaseVerdict::Wrong];
  if (arguments.json()) {
    print_result_json(
        {{"passed", passed}, {"refused", refused}, {"wrong", wrong}, {"cases", cases}});
  } else {
    print_line(coloured(wrong > 0 ? Colour::Red : Colour::Green,
                        formatted("{} passed, {} refused, {} wrong", passed, refused, wrong)));
  }
  return wrong > 0 || (refused > 0 && arguments.has("--strict")) ? kJobFailed : kDone;
}

const Registration kVerifyCommand([] {
  return Command{
      .name = "verify",
      .summary = "Run test cases in ONNX's layout",
      .examples = {"tenon verify onnx/backend/test/data/node --use portable",
                   "tenon verify cases/resnet18 --same-answer --strict"},
      .parameters = {{"DIR", "A case, or a folder of cases", Arity::Many},
                     {"--same-answer",
                      "Allow 1e-4 of each output's largest magnitude, not ONNX's tolerance",
                      Arity::Switch},
                     {"--strict", "Fail if a case is refused, too", Arity::Switch},
                     {"--name", "The models' name in the config's \"models\"", Arity::One, "NAME"}},
      .run = verify_cases};
});

}  // namespace
}  // namespace tenon::cli
