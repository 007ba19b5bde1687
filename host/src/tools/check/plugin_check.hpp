// Tests a plugin against the ABI's contract. None of its code runs in this process.
#pragma once

#include <functional>
#include <tenon/host.hpp>

namespace tenon::check {

enum class Outcome { Passed, Failed, Skipped };

struct CheckResult {
  /// "lifecycle", "pattern conv", "option threads".
  std::string name;
  Outcome outcome = Outcome::Passed;
  /// What was checked, what went wrong, or why nothing could be checked. Printable.
  std::string detail = {};
  /// Where the failing case was saved, if there is one.
  std::filesystem::path saved = {};
  /// Of a pattern that passed: what the backend accepts, or may, and was not tested on.
  std::vector<std::string> untested = {};
};

struct CheckSettings {
  std::filesystem::path manifest;
  HostOptions host = {};
  /// Folders of the vendor's own cases, in ONNX's test layout.
  std::vector<std::string> case_folders = {};
  /// Random cases for each pattern.
  size_t samples = 24;
  /// The most that are added to cover its attributes and their pairs.
  size_t covering = 400;
  uint32_t seed = 1;
  /// How long the plugin may take over one case.
  int64_t timeout_ms = 60000;
  std::filesystem::path save_folder = {};
};

struct CheckListener {
  std::function<void(std::string_view name)> on_begin;
  std::function<void(const CheckResult&)> on_result;
};

/// The argument with which this very program is started again to run the plugin. Its main() must
/// then call serve_plugin_check().
inline constexpr std::string_view kChildArgument = "--serve-plugin-check";

/// A crash or a hang fails one check, and a new process goes on with the next. Fails only if the
/// checks cannot be run at all.
Status check_plugin(const CheckSettings& settings, const CheckListener& listener);

[[noreturn]] void serve_plugin_check();

}  // namespace tenon::check
