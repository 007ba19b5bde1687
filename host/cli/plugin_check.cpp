// tenon plugin check
#include "tools/check/plugin_check.hpp"

#include <array>
#include <boost/json/array.hpp>

#include "base/text.hpp"
#include "command.hpp"
#include "config/manifest.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

using check::CheckResult;

constexpr std::array<std::string_view, 3> kOutcomeNames = {"passed", "failed", "skipped"};

std::string shell_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./=@:,";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(text);
  std::string word = "'";
  for (const char c : printable(text)) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

std::string replay_command(const Arguments& arguments, const CheckResult& result) {
  const Manifest manifest = read_manifest(arguments.one("MANIFEST")).manifest;
  std::string command =
      formatted("tenon verify {} --plugin-dir {} --use {}", shell_word(result.saved.native()),
                shell_word(manifest.path.parent_path().native()), manifest.id);
  for (const char* flag : {"--config", "--plugin-dir", "--set", "--threads"}) {
    for (const std::string& value : arguments.all(flag)) {
      command += formatted(" {} {}", flag, shell_word(value));
    }
  }
  return command;
}

void print_check(const Arguments& arguments, const CheckResult& result) {
  constexpr std::array kColours = {Colour::Green, Colour::Red, Colour::Yellow};
  const auto outcome = static_cast<size_t>(result.outcome);
  print_line(formatted("{} {}{}{}",
                       coloured(kColours[outcome], formatted("{:<7}", kOutcomeNames[outcome])),
                       result.name, result.detail.empty() ? "" : ": ", result.detail));
  if (!result.saved.empty()) print_line("        replay: " + replay_command(arguments, result));
  constexpr size_t kMostShown = 5;
  for (size_t i = 0; i < std::min(result.untested.size(), kMostShown); ++i) {
    print_line(coloured(Colour::Faint, "        untested: " + result.untested[i]));
  }
  if (result.untested.size() > kMostShown) {
    print_line(coloured(
        Colour::Faint,
        formatted("        and {} more: --json lists them, and a higher --covering tries more",
                  result.untested.size() - kMostShown)));
  }
}

int check_a_plugin(const Arguments& arguments) {
  check::CheckSettings settings = {arguments.one("MANIFEST"), arguments.host_options(),
                                   arguments.all("--cases")};
  settings.host.log = terminal_log();
  settings.samples = arguments.number("--samples", static_cast<int>(settings.samples));
  settings.covering = arguments.number("--covering", static_cast<int>(settings.covering), 0);
  settings.seed = arguments.number("--seed", 1, 0);
  settings.timeout_ms = arguments.number("--timeout-ms", static_cast<int>(settings.timeout_ms));
  settings.save_folder = arguments.one("--save-dir", "failed-cases");

  std::array<size_t, 3> counts = {};
  boost::json::array checks;
  Progress progress;
  check::CheckListener listener;
  listener.on_begin = [&](std::string_view name) { progress.show(checks.size() + 1, 0, name); };
  listener.on_result = [&](const CheckResult& result) {
    const auto outcome = static_cast<size_t>(result.outcome);
    ++counts[outcome];
    boost::json::object entry = {
        {"name", result.name}, {"outcome", kOutcomeNames[outcome]}, {"detail", result.detail}};
    if (!result.saved.empty()) entry["case"] = result.saved.native();
    if (!result.untested.empty()) {
      entry["untested"] = boost::json::array(result.untested.begin(), result.untested.end());
    }
    checks.push_back(std::move(entry));
    if (!arguments.json()) print_check(arguments, result);
  };
  check::check_plugin(settings, listener).get();

  const auto [passed, failed, skipped] = counts;
  if (arguments.json()) {
    print_result_json(
        {{"passed", passed}, {"failed", failed}, {"skipped", skipped}, {"checks", checks}});
  } else {
    print_line(coloured(failed > 0 ? Colour::Red : Colour::Green,
                        formatted("{} passed, {} failed, {} skipped", passed, failed, skipped)));
  }
  return failed > 0 ? kJobFailed : kDone;
}

const Registration kPluginCheckCommand([] {
  return Command{
      .name = "plugin check",
      .summary = "Test a plugin against the contract",
      .examples = {"tenon plugin check build/acme.json",
                   "tenon plugin check build/acme.json --cases tests/cases --set acme.device=1"},
      .parameters =
          {{"MANIFEST", "The plugin's manifest"},
           {"--cases", "Also run these cases, in ONNX's test layout", Arity::Many, "DIR"},
           {"--samples", "Random cases for each pattern (default: 24)", Arity::One, "N"},
           {"--covering", "The most to add, to cover its attributes and their pairs (default: 400)",
            Arity::One, "N"},
           {"--seed", "Draws other cases (default: 1)", Arity::One, "N"},
           {"--timeout-ms", "How long one case may take (default: 60000)", Arity::One, "N"},
           {"--save-dir", "Where failing cases go (default: failed-cases)", Arity::One, "DIR"}},
      .run = check_a_plugin};
});

}  // namespace
}  // namespace tenon::cli
