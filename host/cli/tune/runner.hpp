// Runs the model under one config in a child process, where a crash or a hang ends only that.
#pragma once

#include <boost/json/object.hpp>

#include "../command.hpp"
#include "bridge/remote/wire.hpp"
#include "platform/process.hpp"

namespace tenon::cli::tune {

/// The command's only argument when it is that child.
inline constexpr std::string_view kRunnerArgument = "--tune-runner";
[[noreturn]] void serve_runner();

/// The outputs that every config must give.
struct Answer {
  /// Only runners read them. Empty while there is no answer yet.
  std::string outputs;
  /// As in Tolerance::same_answer().
  double tolerance = 0;
  /// Two runs differ, so only types and shapes are compared.
  bool is_random = false;
  /// As in InputRequest.
  bool wide_integers = false;
};

enum class Verdict { Measured, WrongAnswer, Crashed, TimedOut, Failed, Unused };

/// Thrown by a Runner, which is then of no more use.
struct Discarded {
  Verdict verdict;
  std::string reason;
};

class Runner {
 public:
  /// Loads the model and runs it once. If `answer` is empty it is filled in, by the fallback alone
  /// if `on_fallback` is set.
  Runner(const Arguments& arguments, const boost::json::object& config, Answer& answer,
         bool on_fallback, Deadline deadline);

  /// The ids of the backends that got nodes.
  const std::vector<std::string>& backends() const { return backends_; }
  /// The median milliseconds of a short burst of runs. The last one's answer is checked.
  double burst(Deadline deadline);

 private:
  WireReader ask(const WireWriter& order, std::span<const int> files, Deadline deadline);

  std::unique_ptr<ChildProcess> child_;
  Message reply_;
  std::vector<std::string> backends_;
};

}  // namespace tenon::cli::tune
