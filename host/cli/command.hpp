// How a command describes itself. Only main.cpp sees the argument parser.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tenon/program.hpp>
#include <vector>

namespace tenon::cli {

enum class Arity { Switch, One, Many };

struct Parameter {
  /// "--runs" or "-o,--output" for a flag; "MODEL" for a positional, which is required by default.
  std::string name;
  std::string help;
  Arity arity = Arity::One;
  /// Stands for the value in the help: "N", "FILE".
  std::string placeholder = {};
  bool required = !name.starts_with('-');
};

/// What was typed. Flags are looked up by their long name.
struct Arguments {
  std::map<std::string, std::vector<std::string>, std::less<>> values;

  bool has(std::string_view name) const { return !all(name).empty(); }
  const std::vector<std::string>& all(std::string_view name) const;
  std::string one(std::string_view name, std::string_view otherwise = {}) const;
  /// Throws a usage error unless it is a whole number of at least `least`.
  int number(std::string_view name, int otherwise, int least = 1) const;

  bool json() const { return has("--json"); }
  HostOptions host_options() const;
  LoadSettings load_settings() const { return {one("--name"), has("--replan")}; }
};

inline constexpr int kDone = 0;
inline constexpr int kJobFailed = 1;
inline constexpr int kBadUsage = 2;

/// Throws an error whose exit status is kBadUsage.
[[noreturn]] void bad_usage(std::string message);

struct Command {
  /// "run", or "config check".
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  /// Besides those that every command takes.
  std::vector<Parameter> parameters;
  /// Adds --name, --method, --replan and --shape.
  bool takes_model = false;
  /// Returns the exit status. A tenon::Exception is printed, and gives kBadUsage for InvalidConfig
  /// and kJobFailed otherwise.
  std::function<int(const Arguments&)> run;
};

/// Each command's file holds one of these at namespace scope.
struct Registration {
  explicit Registration(Command (*describe)()) noexcept;
};

/// By name, each with all of its parameters.
std::vector<Command> all_commands();

}  // namespace tenon::cli
