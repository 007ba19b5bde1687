// Parses the command line and turns failures into exit statuses.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "base/error.hpp"
#include "command.hpp"
#include "tools/check/plugin_check.hpp"
#include "tune/runner.hpp"

namespace tenon::cli {
namespace {

CLI::App* add_command(CLI::App& root, const Command& command) {
  CLI::App* parent = &root;
  std::string name = command.name;
  if (const size_t space = name.find(' '); space != std::string::npos) {
    const std::string group = name.substr(0, space);
    name.erase(0, space + 1);
    const auto found =
        root.get_subcommands([&](CLI::App* app) { return app->get_name() == group; });
    parent = found.empty() ? root.add_subcommand(group)->require_subcommand(1) : found[0];
    const std::string earlier = parent->get_description();
    parent->description(
        formatted("{}{}{}: {}", earlier, earlier.empty() ? "" : "; ", name, command.summary));
  }
  CLI::App* app = parent->add_subcommand(name, command.summary);
  if (!command.examples.empty()) app->footer("Examples:\n  " + join(command.examples, "\n  "));
  for (const Parameter& parameter : command.parameters) {
    if (parameter.arity == Arity::Switch) {
      app->add_flag(parameter.name)->description(parameter.help)->disable_flag_override();
      continue;
    }
    CLI::Option* option = app->add_option(parameter.name)->description(parameter.help);
    option->type_name(parameter.placeholder)->required(parameter.required);
    if (parameter.arity != Arity::Many) continue;
    option->take_all();
    if (!parameter.name.starts_with('-')) option->expected(1, -1)->allow_extra_args();
  }
  return app;
}

Arguments arguments_of(const CLI::App& app, const Command& command) {
  Arguments arguments;
  for (const Parameter& parameter : command.parameters) {
    const std::string name = parameter.name.substr(parameter.name.find(',') + 1);
    arguments.values[name] = app.get_option(name)->results();
  }
  return arguments;
}

int parse_and_run(int argc, char** argv) {
  CLI::App root("Runs ONNX models on backends shipped as shared libraries.", "tenon");
  root.set_version_flag("--version", "tenon " TENON_VERSION);
  root.require_subcommand(0, 1);
  root.footer(
      "Examples:\n  tenon backends\n  tenon run model.onnx --input x=x.npy --output-dir out\n"
      "  tenon explain model.onnx --config deploy.json");
  const std::vector<Command> commands = all_commands();
  std::vector<CLI::App*> apps;
  std::vector<std::string> names;
  for (const Command& command : commands) {
    apps.push_back(add_command(root, command));
    names.push_back(command.name.substr(0, command.name.find(' ')));
  }
  if (argc > 1 && argv[1][0] != '-' && std::ranges::find(names, argv[1]) == names.end()) {
    bad_usage(formatted("{} is not a command{}", in_quotes(argv[1]), did_you_mean(argv[1], names)));
  }
  try {
    root.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return root.exit(error);
    bad_usage(printable(error.what()) + "; --help shows the usage");
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (apps[i]->parsed()) return commands[i].run(arguments_of(*apps[i], commands[i]));
  }
  std::fputs(root.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) {
  using namespace tenon;
  std::signal(SIGXFSZ, SIG_IGN);  // a write past `ulimit -f` then fails, and is reported
  if (argc == 2 && argv[1] == check::kChildArgument) check::serve_plugin_check();
  if (argc == 2 && argv[1] == cli::tune::kRunnerArgument) cli::tune::serve_runner();
  try {
    const int status = cli::parse_and_run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      raise(ErrorCode::Failed, "cannot write to standard output");
    }
    return status;
  } catch (const std::exception&) {
    const Error error = current_error();
    std::fprintf(stderr, "tenon: error: %s\n", error.message.c_str());
    return error.code == ErrorCode::InvalidConfig ? cli::kBadUsage : cli::kJobFailed;
  }
}
