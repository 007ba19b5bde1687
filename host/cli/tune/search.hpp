// Finds the quickest choice that gives the right answer, within a time limit.
#pragma once

#include <functional>

#include "choice.hpp"
#include "runner.hpp"

namespace tenon::cli::tune {

struct Trial {
  Choice choice;
  Verdict verdict = Verdict::Measured;
  std::string reason = {};
  /// Of one run. It is measured as a ratio to another trial's, so a machine whose speed drifts
  /// keeps the order right.
  double ms = 0;
  std::vector<std::string> backends = {};

  bool is_sound() const { return verdict == Verdict::Measured; }
};

/// An available backend, and the values to try that it does not have already.
struct Contestant {
  /// With its pin, if the config has one.
  std::string name;
  std::vector<std::pair<std::string, std::vector<OptionValue>>> options = {};
};

struct SearchRequest {
  const Arguments& arguments;
  const BaseConfig& config;
  std::vector<Contestant> backends;
  int threads;
  /// 0 leaves it to the model's types.
  double tolerance;
  Deadline deadline;
  std::function<void(const Trial&)> on_trial;
};

struct SearchResult {
  /// The first is the default.
  std::vector<Trial> trials;
  /// Empty if no trial is sound.
  std::optional<size_t> chosen;
  /// Why that one.
  std::string conclusion;
  /// Whose answer was the right one: the fallback's id, or "default".
  std::string reference;
  Answer answer;
  bool ran_out_of_time = false;
};

/// Throws if the model runs neither on the fallback nor by default.
SearchResult search(const SearchRequest& request);

}  // namespace tenon::cli::tune
