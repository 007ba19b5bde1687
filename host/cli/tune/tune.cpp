// tenon tune
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "../model_job.hpp"
#include "../option_json.hpp"
#include "../terminal.hpp"
#include "base/error.hpp"
#include "runtime/inspection.hpp"
#include "search.hpp"

namespace tenon::cli::tune {
namespace {

constexpr std::string_view kVerdictNames[] = {"measured",  "wrong_answer", "crashed",
                                              "timed_out", "failed",       "unused"};

double positive_number(const Arguments& arguments, std::string_view flag, double otherwise) {
  constexpr double kLargest = 1e6;
  if (!arguments.has(flag)) return otherwise;
  const std::string text = arguments.one(flag);
  double value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size() || !(value > 0) ||
      value > kLargest) {
    bad_usage(
        formatted("{} takes a number above 0, up to a million, not {}", flag, in_quotes(text)));
  }
  return value;
}

void require_free_name(const Arguments& arguments, const std::filesystem::path& output) {
  if (output.empty()) bad_usage("--output needs the name of a file");
  refuse_to_replace(output, arguments.one("MODEL"));
  std::error_code absent;
  const std::filesystem::file_status target = status(output, absent);
  if (is_directory(target)) bad_usage(printable(output.native()) + " is a folder");
  if (exists(symlink_status(output, absent)) && !is_other(target) && !arguments.has("--force")) {
    bad_usage(printable(output.native()) + " exists; --force replaces it");
  }
}

Contestant contestant_of(const BackendInfo& info, std::string name, const OptionSet& current,
                         const BaseConfig& config) {
  Contestant contestant = {std::move(name)};
  for (const OptionSpec& spec : info.options) {
    std::vector<OptionValue> values = spec.tune;
    const auto now = std::ranges::find(current, spec.key, &EffectiveOption::key);
    if (now != current.end()) std::erase(values, now->value);
    if (!config.is_fixed(info.id, spec.key)) contestant.options.emplace_back(spec.key, values);
  }
  return contestant;
}

// Under --use, only those; under a config's `use`, every one.
std::vector<Contestant> contestants(const Arguments& arguments, const Host& host,
                                    const Scope& scope, const BaseConfig& config) {
  const std::shared_ptr<Catalog> catalog = catalog_of(host);
  const BackendOrder order = catalog->config().order(scope);
  std::vector<Contestant> all;
  for (const BackendInfo& info : catalog->list(false)) {
    const auto named = std::ranges::find(order.backends, info.id, &BackendRef::id);
    const bool is_named = named != order.backends.end();
    const bool is_left_out = info.id == kFallbackId ? !order.fallback : arguments.has("--use");
    if (info.status != BackendStatus::Available || (is_left_out && !is_named)) continue;
    const Manifest& manifest =
        **std::ranges::find(catalog->manifests(), info.manifest, &Manifest::path);
    if (!catalog->config().backend(manifest, scope).enabled) continue;
    all.push_back(contestant_of(info, is_named ? named->text() : info.id,
                                catalog->config().options(manifest, scope, {}, log_of(host)),
                                config));
  }
  return all;
}

std::string outcome_text(const Trial& trial) {
  if (trial.is_sound()) return formatted("{:.3f} ms", trial.ms);
  std::string verdict(kVerdictNames[static_cast<size_t>(trial.verdict)]);
  std::ranges::replace(verdict, '_', ' ');
  return verdict + ": " + trial.reason;
}

void print_table(const SearchResult& result) {
  std::vector<const Trial*> sorted;
  sorted.reserve(result.trials.size());
  for (const Trial& trial : result.trials) sorted.push_back(&trial);
  std::ranges::stable_sort(
      sorted, {}, [](const Trial* trial) { return trial->is_sound() ? trial->ms : INFINITY; });
  const Trial& usual = result.trials[0];
  std::vector<std::vector<std::string>> rows = {{"", "CHOICE", "TIME", "SPEED", "NOTE"}};
  for (const Trial* trial : sorted) {
    const bool is_chosen = result.chosen && trial == &result.trials[*result.chosen];
    const bool is_sound = trial->is_sound();
    rows.push_back({is_chosen ? coloured(Colour::Green, "*") : "", trial->choice.label(),
                    is_sound ? outcome_text(*trial) : "-",
                    is_sound && usual.is_sound() ? formatted("{:.2f}x", usual.ms / trial->ms) : "-",
                    is_sound ? (trial->backends.empty() ? "" : "on " + join(trial->backends))
                             : outcome_text(*trial)});
  }
  print_columns(rows);
}

boost::json::object json_of_trial(const Trial& trial) {
  const Choice& choice = trial.choice;
  boost::json::object json = {{"label", choice.label()},
                              {"outcome", kVerdictNames[static_cast<size_t>(trial.verdict)]}};
  json["backends"] = boost::json::array(trial.backends.begin(), trial.backends.end());
  auto& options = json["options"].emplace_object();
  for (const auto& [key, value] : choice.options) options[key] = json_of_option_value(value);
  if (choice.threads > 0) json["threads"] = choice.threads;
  if (trial.is_sound()) json["median_ms"] = trial.ms;
  if (!trial.is_sound()) json["reason"] = trial.reason;
  return json;
}

void print_report(const Arguments& arguments, const SearchResult& result,
                  const boost::json::value& config) {
  const std::string output = arguments.one("--output");
  if (arguments.json()) {
    boost::json::object report = {{"output", result.chosen ? boost::json::value(output) : nullptr},
                                  {"config", config},
                                  {"kept_default", result.chosen == 0U},
                                  {"reference", result.reference},
                                  {"ran_out_of_time", result.ran_out_of_time}};
    report["chosen"] = result.chosen ? boost::json::value(*result.chosen) : nullptr;
    auto& trials = report["trials"].emplace_array();
    for (const Trial& trial : result.trials) trials.push_back(json_of_trial(trial));
    return print_result_json(report);
  }
  print_table(result);
  print_line();
  if (result.answer.is_random) {
    print_line("The model's answers are random, so only their shapes were compared.");
  } else if (result.answer.tolerance > 0) {
    print_line(
        formatted("Answers were held to {} of the largest magnitude.", result.answer.tolerance));
  }
  if (result.answer.wide_integers) {
    print_line("Integers of 0 and 1 magnified rounding, so inputs were made up from 0 to 9.");
  }
  if (result.ran_out_of_time) print_line("Time ran out before all was tried; raise --time-limit.");
  if (!result.chosen) return;
  print_line(formatted("{} {}: {}.", *result.chosen == 0 ? "Kept the" : "Chose",
                       result.trials[*result.chosen].choice.label(), result.conclusion));
  print_line("Wrote " + printable(output));
}

int tune_model(const Arguments& arguments) {
  constexpr double kDefaultSeconds = 60;
  const Deadline began = std::chrono::steady_clock::now();
  const double seconds = positive_number(arguments, "--time-limit", kDefaultSeconds);
  const double tolerance = positive_number(arguments, "--tolerance", 0);
  const std::filesystem::path output = arguments.one("--output");
  require_free_name(arguments, output);
  const ModelJob job(arguments);
  job.inputs(true);  // so that a bad one is reported as in any other command
  const Scope scope = {job.name(), arguments.one("--method", job.program().default_method())};
  const BaseConfig base(arguments, job.host(), scope);

  const auto show = [&](const Trial& trial) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
    std::fputs(formatted("[{:.1f} of {} s] {}: {}\n", spent.count(), seconds, trial.choice.label(),
                         outcome_text(trial))
                   .c_str(),
               stderr);
  };
  const SearchResult result = search(
      {arguments, base, contestants(arguments, job.host(), scope, base), job.host().threads(),
       tolerance, began + std::chrono::milliseconds(std::lround(seconds * 1000)), show});
  if (!result.chosen) {
    print_report(arguments, result, nullptr);
    raise(ErrorCode::Failed, "every choice was discarded, so no config was written");
  }
  const boost::json::value config =
      base.with(result.trials[*result.chosen].choice, absolute(output).parent_path());
  require_free_name(arguments, output);  // it may have appeared meanwhile
  write_output_files(std::vector<OutputFile>{{output, json_text(config) + '\n'}});
  print_report(arguments, result, config);
  return kDone;
}

const Registration kTuneCommand([] {
  return Command{
      .name = "tune",
      .summary = "Measure backends, options and thread counts, and write the best as a config",
      .examples = {"tenon tune model.onnx -o deploy.json",
                   "tenon tune model.onnx --shape ids=1x128 --time-limit 20 -o deploy.json"},
      .parameters = model_job_parameters(
          {{"-o,--output", "The config to write", Arity::One, "FILE", true},
           {"--force", "Replace that file if it exists", Arity::Switch},
           {"--time-limit", "For the whole command (default: 60)", Arity::One, "SECONDS"},
           {"--tolerance", "How far answers may differ, as a share of the largest magnitude",
            Arity::One, "SHARE"}}),
      .takes_model = true,
      .run = tune_model};
});

}  // namespace
}  // namespace tenon::cli::tune
