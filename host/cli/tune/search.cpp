#include "search.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon::cli::tune {
namespace {

using Clock = std::chrono::steady_clock;

/// A smaller gain is not worth a line in the config, even where it is steady.
constexpr double kLeastGain = 0.05;

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

class Search {
 public:
  explicit Search(const SearchRequest& request)
      : request_(request), search_end_(share_of_rest(request.deadline, 0.8)) {
    result_.answer.tolerance = request.tolerance;
  }

  SearchResult run() && {
    find_answer();
    measure({});
    if (trials()[0].verdict == Verdict::WrongAnswer && widen_integers()) {
      trials().clear();
      measure({});
    }
    std::vector<std::pair<size_t, const Contestant*>> sound;
    for (const Contestant& backend : request_.backends) {
      if (const auto trial = try_backend(backend)) sound.emplace_back(*trial, &backend);
    }
    std::ranges::sort(sound, {}, [&](const auto& entry) { return trials()[entry.first].ms; });
    for (const auto& [trial, backend] : sound) {
      const Contestant* runner_up = sound[sound.size() > 1 && sound[0].second == backend].second;
      refine(trial, *backend, runner_up->name);
    }
    yardstick_.reset();
    conclude();
    return std::move(result_);
  }

 private:
  static Deadline share_of_rest(Deadline end, double share) {
    const Deadline now = Clock::now();
    return now + std::chrono::duration_cast<Clock::duration>((end - now) * share);
  }

  std::vector<Trial>& trials() { return result_.trials; }

  std::unique_ptr<Runner> start(const Choice& choice, Deadline deadline, bool on_fallback = false) {
    return std::make_unique<Runner>(request_.arguments, request_.config.with(choice),
                                    result_.answer, on_fallback, deadline);
  }

  void find_answer() {
    std::string reasons;
    for (const bool on_fallback : {true, false}) {
      result_.reference = on_fallback ? kFallbackId : "default";
      try {
        start({}, share_of_rest(search_end_, 0.5), on_fallback);
        return;
      } catch (const Discarded& discarded) {
        const bool is_late = discarded.verdict == Verdict::TimedOut;
        reasons += formatted("\n{}: {}{}", result_.reference, discarded.reason,
                             is_late ? "; raise --time-limit" : "");
      }
    }
    raise(ErrorCode::Failed, "there is no answer to hold the backends to:{}", reasons);
  }

  // With only two distinct tokens, a normalisation can magnify every backend's rounding. So a
  // default that is nearly right gets a second try, on more varied inputs.
  bool widen_integers() {
    constexpr double kNearlyRight = 2e-2;
    Answer loose = result_.answer;
    loose.tolerance = kNearlyRight;
    Answer wide = {.outputs = {}, .tolerance = request_.tolerance, .wide_integers = true};
    const Deadline deadline = share_of_rest(search_end_, 0.4);
    const auto run = [&](Answer& answer, bool on_fallback) {
      const Runner runner(request_.arguments, request_.config.with({}), answer, on_fallback,
                          deadline);
    };
    try {
      run(loose, false);
      run(wide, true);
      run(wide, false);
    } catch (const Discarded&) {
      return false;
    }
    result_.answer = std::move(wide);
    return true;
  }

  // Empty if it was not sound, or there was no time for it.
  std::optional<size_t> measure(Choice choice) {
    // Leaves time for the others even if this one hangs.
    const Deadline deadline = share_of_rest(search_end_, trials().empty() ? 0.4 : 0.3);
    if (!trials().empty() && deadline - Clock::now() < quickest_start_) {
      result_.ran_out_of_time = true;
      return std::nullopt;
    }
    Trial trial = {std::move(choice)};
    try {
      const Deadline began = Clock::now();
      std::unique_ptr<Runner> runner = start(trial.choice, deadline);
      if (!yardstick_) quickest_start_ = 2 * (Clock::now() - began);
      trial.backends = runner->backends();
      require_first_backend_used(trial);
      trial.ms = time_of(*runner, deadline);
      if (!yardstick_ || trial.ms < yardstick_ms_) {
        yardstick_ = std::move(runner);
        yardstick_ms_ = trial.ms;
      }
    } catch (Discarded& discarded) {
      trial.verdict = discarded.verdict;
      trial.reason = std::move(discarded.reason);
    }
    request_.on_trial(trials().emplace_back(std::move(trial)));
    return trials().back().is_sound() ? std::optional(trials().size() - 1) : std::nullopt;
  }

  static void require_first_backend_used(const Trial& trial) {
    if (trial.choice.backends.empty()) return;
    const std::string& name = trial.choice.backends[0];
    if (std::ranges::count(trial.backends, name.substr(0, name.find('@'))) > 0) return;
    throw Discarded{Verdict::Unused, "it takes none of the model's nodes"};
  }

  // Bursts alternate with those of the quickest so far.
  double time_of(Runner& runner, Deadline deadline) {
    constexpr size_t kRounds = 5;
    constexpr double kHopeless = 2;
    const Deadline enough = share_of_rest(deadline, 0.3);
    std::vector<double> times;
    do {
      const double ms = runner.burst(deadline);
      times.push_back(ms * drift(deadline));
      if (yardstick_ && times.size() > 1 && quantile(times, 0) > kHopeless * yardstick_ms_) break;
    } while (times.size() < kRounds && Clock::now() < enough);
    return quantile(times, 0.5);
  }

  // How much quicker the machine was when the yardstick was measured.
  double drift(Deadline deadline) {
    try {
      if (yardstick_) return yardstick_ms_ / yardstick_->burst(deadline);
    } catch (const Discarded&) {
      yardstick_.reset();  // no fault of the trial's; conclude() runs the winner again
    }
    return 1;
  }

  std::optional<size_t> try_backend(const Contestant& backend) {
    const size_t before = trials().size();
    if (const auto alone = measure({{backend.name}})) return alone;
    // The model may have an operator that only another backend knows.
    const bool may_need_others = trials().size() > before && !request_.arguments.has("--use") &&
                                 trials().back().verdict == Verdict::Failed &&
                                 result_.reference != kFallbackId;
    const auto preferred = may_need_others ? measure({{backend.name}, false}) : std::nullopt;
    if (preferred) trials().erase(trials().begin() + static_cast<ptrdiff_t>(before));
    return preferred ? std::optional(before) : std::nullopt;
  }

  // Changes one thing at a time, and keeps each change that helps.
  void refine(size_t best, const Contestant& backend, const std::string& runner_up) {
    const auto vary = [&](const auto& change) {
      Choice choice = trials()[best].choice;
      change(choice);
      const std::optional<size_t> trial = measure(std::move(choice));
      if (trial && trials()[*trial].ms < (1 - kLeastGain) * trials()[best].ms) best = *trial;
    };
    const bool leaves_nodes = trials()[best].backends.size() > 1;
    if (leaves_nodes && runner_up != backend.name && runner_up != kFallbackId) {
      vary([&](Choice& choice) { choice.backends.push_back(runner_up); });
    }
    for (const auto& option : backend.options) {
      for (const OptionValue& value : option.second) {
        vary([&](Choice& choice) { choice.options[option.first] = value; });
      }
    }
    for (int threads = request_.threads / 2; threads > 0; threads /= 2) {
      vary([&](Choice& choice) { choice.threads = threads; });
    }
    finalists_.push_back(best);
  }

  // The quickest of many trials is partly the luckiest, so it must win again in fresh processes.
  // Returns why it did not.
  std::optional<std::string> confirm(Trial& trial) {
    constexpr size_t kRounds = 15;
    constexpr size_t kFewestRounds = 3;
    const Deadline deadline = request_.deadline;
    const Deadline enough = share_of_rest(deadline, 0.5);
    const Trial& usual = trials()[0];
    std::vector<double> ratios;
    Trial* at_fault = &trial;
    try {
      const std::unique_ptr<Runner> challenger = start(trial.choice, deadline);
      at_fault = trials().data();
      const std::unique_ptr<Runner> holder = usual.is_sound() ? start({}, deadline) : nullptr;
      while (ratios.size() < kFewestRounds || (ratios.size() < kRounds && Clock::now() < enough)) {
        at_fault = &trial;
        const double ms = challenger->burst(deadline);
        at_fault = trials().data();
        ratios.push_back(holder ? ms / holder->burst(deadline) : 0);
      }
    } catch (Discarded& discarded) {
      if (discarded.verdict == Verdict::TimedOut) {
        result_.ran_out_of_time = true;
        const bool is_plain = !usual.is_sound() || trial.ms < usual.ms / 2;
        return is_plain ? std::nullopt : std::optional("there was no time to confirm its gain");
      }
      at_fault->verdict = discarded.verdict;
      at_fault->reason = std::move(discarded.reason);
      return trial.is_sound() ? std::nullopt : std::optional("it failed when it ran again");
    }
    if (!usual.is_sound()) return std::nullopt;
    trial.ms = usual.ms * quantile(ratios, 0.5);
    const double nearly_worst = ratios.size() < 8 ? 1 : 0.9;
    if (quantile(ratios, 0.5) < 1 - kLeastGain && quantile(ratios, nearly_worst) < 1) return {};
    return "its gain is within the noise";
  }

  bool is_the_default(const Trial& trial) {
    return trials()[0].is_sound() && trial.backends == trials()[0].backends &&
           trial.choice.options.empty() && trial.choice.threads == 0;
  }

  void conclude() {
    std::ranges::sort(finalists_, {}, [&](size_t index) { return trials()[index].ms; });
    const Trial& usual = trials()[0];
    result_.conclusion = "nothing else is clearly quicker";
    for (const size_t index : finalists_) {
      Trial& trial = trials()[index];
      if (is_the_default(trial)) continue;
      if (usual.is_sound() && trial.ms > (1 - kLeastGain) * usual.ms) break;
      if (const auto doubt = confirm(trial)) {
        result_.conclusion = formatted("{} looked quicker, but {}", trial.choice.label(), *doubt);
        continue;
      }
      result_.chosen = index;
      result_.conclusion =
          usual.is_sound() ? formatted("{:.2f} times as fast as the default", usual.ms / trial.ms)
                           : "the default was discarded";
      return;
    }
    if (usual.is_sound()) result_.chosen = 0;
  }

  const SearchRequest& request_;
  Deadline search_end_;
  SearchResult result_;
  std::unique_ptr<Runner> yardstick_;
  double yardstick_ms_ = 0;
  Clock::duration quickest_start_ = {};
  std::vector<size_t> finalists_;
};

}  // namespace

SearchResult search(const SearchRequest& request) { return Search(request).run(); }

}  // namespace tenon::cli::tune
