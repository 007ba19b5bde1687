// tenon bench
#include <algorithm>
#include <numeric>
#include <optional>

#include "base/text.hpp"
#include "model_job.hpp"
#include "profile.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

double timed_run(const Method& method, std::span<const Tensor> inputs) {
  const Stopwatch watch;
  method.run(inputs).get();
  return watch.ms();
}

// Sorted. With no count given: for two seconds, and 10 to 1000 times.
std::vector<double> timed_runs(const Method& method, std::span<const Tensor> inputs, size_t runs) {
  std::vector<double> times;
  const Stopwatch all;
  const auto is_enough = [&] {
    if (runs != 0) return times.size() == runs;
    return times.size() == 1000 || (times.size() >= 10 && all.ms() >= 2000);
  };
  Progress progress;
  while (!is_enough()) {
    times.push_back(timed_run(method, inputs));
    progress.show(times.size(), runs, "runs");
  }
  std::ranges::sort(times);
  return times;
}

// From runs of its own, since tracing slows a run a little.
Profile profile_of(const ModelJob& job, const Method& method, std::span<const Tensor> inputs,
                   size_t runs) {
  constexpr size_t kMostRuns = 20;
  Profile profile(method);
  for (size_t i = 0; i < std::min(runs, kMostRuns); ++i) {
    job.host().start_trace();
    method.run(inputs).get();
    profile.add_run(job.host().stop_trace());
    // The helper threads have gone to sleep meanwhile.
    method.run(inputs).get();
  }
  return profile;
}

int bench_model(const Arguments& arguments) {
  const int runs = arguments.number("--runs", 0);
  const int warmup = arguments.number("--warmup", 0, 0);
  const Stopwatch reading;
  const ModelJob job(arguments);
  const double read_ms = reading.ms();
  const std::vector<Tensor> inputs = job.inputs(true);
  const Stopwatch loading;
  const Method method = job.load();
  const double load_ms = read_ms + loading.ms();
  const double first_ms = timed_run(method, inputs);
  for (int i = 0; i < warmup; ++i) timed_run(method, inputs);
  const std::vector<double> times = timed_runs(method, inputs, runs);
  write_output_files(job.trace_files());

  const size_t count = times.size();
  std::optional<Profile> profile;
  if (arguments.has("--profile")) profile = profile_of(job, method, inputs, count);
  const std::pair<std::string, double> figures[] = {
      {"load", load_ms},
      {"first", first_ms},
      {"min", times.front()},
      {"median", (times[(count - 1) / 2] + times[count / 2]) / 2},
      {"mean", std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(count)},
      {"p99", times[(((count * 99) + 99) / 100) - 1]},  // by nearest rank
  };
  if (arguments.json()) {
    boost::json::object result = {{"runs", count}, {"threads", job.host().threads()}};
    for (const auto& [name, ms] : figures) result[name + "_ms"] = ms;
    result["backends"] = used_backends_json(method);
    if (profile) result["profile"] = profile->json();
    print_result_json(result);
    return kDone;
  }
  print_line(formatted("{} on {}: {}, {}", coloured(Colour::Bold, printable(job.name())),
                       used_backends_text(method), counted(count, "run"),
                       counted(job.host().threads(), "thread")));
  for (const auto& [name, ms] : figures) print_line(formatted("  {:<7}{:>11.3f} ms", name, ms));
  if (profile) profile->print();
  return kDone;
}

const Registration kBenchCommand([] {
  return Command{
      .name = "bench",
      .summary = "Time a model",
      .examples = {"tenon bench model.onnx --runs 100 --threads 4",
                   "tenon bench model.onnx --input inputs.npz --profile",
                   "tenon bench model.onnx --shape ids=1x128 --use onednn --json"},
      .parameters = model_job_parameters(
          {{"--runs", "Runs to time after the first (default: two seconds' worth)", Arity::One,
            "N"},
           {"--warmup", "Untimed runs between the first and the others", Arity::One, "N"},
           {"--profile", "Show the time by backend, operator and node", Arity::Switch},
           trace_parameter()}),
      .takes_model = true,
      .run = bench_model};
});

}  // namespace
}  // namespace tenon::cli
