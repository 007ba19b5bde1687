#include "command.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"

namespace tenon::cli {
namespace {

std::vector<Command (*)()>& registered_commands() {
  static std::vector<Command (*)()> commands;
  return commands;
}

std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (size_t begin = 0; begin <= list.size();) {
      const size_t end = std::min(list.find(',', begin), list.size());
      items.push_back(list.substr(begin, end - begin));
      begin = end + 1;
    }
  }
  return items;
}

void add_shared_parameters(Command& command) {
  const std::vector<Parameter> for_model = {
      {"--name", "The model's name in the config's \"models\"", Arity::One, "NAME"},
      {"--method", "The method of a compiled program", Arity::One, "NAME"},
      {"--replan", "Ignore a compiled program's stored regions", Arity::Switch},
      {"--shape", "An input's shape, such as ids=1x128", Arity::Many, "INPUT=DIMS"},
  };
  const std::vector<Parameter> for_all = {
      {"--config", "The config file (default: TENON_CONFIG)", Arity::One, "FILE"},
      {"--plugin-dir", "Search this folder for plugins first", Arity::Many, "DIR"},
      {"--use", "Serve with only these backends, in order", Arity::Many, "A,B"},
      {"--prefer", "Try these backends first", Arity::Many, "A,B"},
      {"--no-fallback", "Do not let portable take what is left", Arity::Switch},
      {"--set", "Set a backend's option", Arity::Many, "ID.KEY=VALUE"},
      {"--threads", "The thread budget", Arity::One, "N"},
      {"--json", "Print the result as JSON", Arity::Switch},
  };
  auto& parameters = command.parameters;
  if (command.takes_model) parameters.insert(parameters.end(), for_model.begin(), for_model.end());
  parameters.insert(parameters.end(), for_all.begin(), for_all.end());
}

}  // namespace

void bad_usage(std::string message) {
  throw Exception({ErrorCode::InvalidConfig, std::move(message)});
}

const std::vector<std::string>& Arguments::all(std::string_view name) const {
  static const std::vector<std::string> none;
  const auto found = values.find(name);
  return found == values.end() ? none : found->second;
}

std::string Arguments::one(std::string_view name, std::string_view otherwise) const {
  return has(name) ? all(name).back() : std::string(otherwise);
}

int Arguments::number(std::string_view name, int otherwise, int least) const {
  if (!has(name)) return otherwise;
  const std::string text = one(name);
  int value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size() || value < least) {
    bad_usage(
        formatted("{} takes a whole number of at least {}, not {}", name, least, in_quotes(text)));
  }
  return value;
}

HostOptions Arguments::host_options() const {
  HostOptions options;
  options.config_file = one("--config");
  options.plugin_dirs.assign(all("--plugin-dir").begin(), all("--plugin-dir").end());
  options.use = split_at_commas(all("--use"));
  options.prefer = split_at_commas(all("--prefer"));
  if (has("--no-fallback")) options.fallback = false;
  options.set = all("--set");
  options.threads = number("--threads", 0);
  return options;
}

Registration::Registration(Command (*describe)()) noexcept {
  registered_commands().push_back(describe);
}

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (const auto describe : registered_commands()) {
    commands.push_back(describe());
    add_shared_parameters(commands.back());
  }
  std::ranges::sort(commands, {}, &Command::name);
  return commands;
}

}  // namespace tenon::cli
