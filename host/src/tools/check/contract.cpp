#include "tools/check/contract.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <latch>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "bridge/remote/wire.hpp"

namespace tenon::check {
namespace {

template <class Step>
void while_doing(std::string_view what, const Step& step) {
  try {
    step();
  } catch (const Exception& failure) {
    throw Exception(at_place(what, failure.error()));
  }
}

void expect_same_patterns(const Rig& first, const Rig& second, std::string_view when) {
  const auto same = [](const PatternSpec& a, const PatternSpec& b) {
    return a.name == b.name && a.expression == b.expression && a.dtypes == b.dtypes;
  };
  if (!std::ranges::equal(first.backend().traits().patterns, second.backend().traits().patterns,
                          same)) {
    raise(ErrorCode::Failed, "it registers other patterns {}", when);
  }
}

// What the manifest itself says is allowed.
std::vector<OptionValue> values_to_try(const OptionSpec& option) {
  if (option.type == OptionType::Bool) return {false, true};
  if (!option.choices.empty()) return option.choices;
  std::vector<OptionValue> values;
  for (const auto& value : {option.default_value, option.min, option.max}) {
    if (value && std::ranges::count(values, *value) == 0) values.push_back(*value);
  }
  return values;
}

Subject with_option(Subject subject, const OptionSpec& option, const OptionValue& value) {
  std::erase_if(subject.options,
                [&](const EffectiveOption& held) { return held.key == option.key; });
  subject.options.push_back({option.key, value, option.stage, "plugin check"});
  std::ranges::sort(subject.options, {}, &EffectiveOption::key);
  return subject;
}

// An option may trade precision away, or trap what is not finite; so only plain samples are tried,
// and loosely.
bool suits_any_option(const Sample& sample) {
  return std::ranges::all_of(sample.sets, [](const DataSet& set) {
    return std::ranges::all_of(set.expected, [](const Tensor& output) {
      for (size_t i = 0; i < output.size(); ++i) {
        if (!std::isfinite(element_at(output, i))) return false;
      }
      return true;
    });
  });
}

// Says why, if the backend turns the value down in a way that the contract provides for.
Refusal try_option_value(const Workbench& bench, const OptionSpec& option,
                         const OptionValue& value) {
  constexpr double kLooseShare = 0.05;
  constexpr size_t kMostSamples = 6;
  bench.announce(nullptr);
  const Subject subject = with_option(bench.subject, option, value);
  if (option.stage == OptionStage::Open) {
    if (Refusal refusal = call_is_available(subject.api, subject.open_request())) return refusal;
  }
  try {
    const Rig rig(subject);
    const size_t step = 1 + (bench.samples.size() / kMostSamples);
    for (size_t i = 0; i < bench.samples.size(); i += step) {
      const Sample& sample = bench.samples[i];
      bench.announce(&sample);
      if (!suits_any_option(sample) || !rig.accepts(sample)) continue;
      Trial(rig, sample)
          .expect_right(Tolerance::same_answer(std::max(kLooseShare, *sample.tolerance.share)));
    }
  } catch (const Exception& failure) {
    // The last two are what an option that sets a limit is for.
    using enum ErrorCode;
    constexpr std::array kExpected = {InvalidArgument, Unsupported, TimedOut, OutOfMemory};
    if (std::ranges::count(kExpected, failure.error().code) == 0) throw;
    return failure.what();
  }
  return std::nullopt;
}

constexpr size_t kCallers = 4;

// Starts them together, and throws the first failure once all have ended.
void on_each_thread(const std::function<void(size_t thread)>& work) {
  std::latch start(kCallers);
  std::vector<std::future<void>> running;
  running.reserve(kCallers);
  for (size_t thread = 0; thread < kCallers; ++thread) {
    running.push_back(std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      work(thread);
    }));
  }
  for (auto& each : running) each.get();
}

// Threads take the data sets in different orders, so that at any time they hold different numbers.
void run_repeatedly(const Trial& trial, const Sample& sample, size_t thread) {
  constexpr size_t kRuns = 8;
  for (size_t i = 0; i < kRuns; ++i) {
    const DataSet& set = sample.sets[(i + thread) % sample.sets.size()];
    if (const auto wrong = trial.run(set, sample.tolerance, true).wrong_answer) {
      raise(ErrorCode::Failed, "{}: {}", sample.summary(), *wrong);
    }
  }
}

}  // namespace

std::string check_lifecycle(const Workbench& bench) {
  const Subject& subject = bench.subject;
  std::optional<Rig> first(subject);
  std::optional<Rig> second;
  while_doing("with a second backend open", [&] { second.emplace(subject); });
  expect_same_patterns(*first, *second, "when it is opened again");
  if (subject.manifest->offline_compile) {
    while_doing("in compile-only mode",
                [&] { expect_same_patterns(*first, Rig(subject, true), "than with a device"); });
  }
  for (const Sample& sample : bench.samples) {
    bench.announce(&sample);
    while_doing("with a second backend open", [&] {
      auto unused = std::make_unique<Trial>(*first, sample);
      const Trial trial(*second, sample);
      std::async(std::launch::async, [&] { unused.reset(); }).get();
      std::async(std::launch::async, [&] { trial.expect_right(); }).get();
    });
  }
  const auto run_some = [&](std::string_view when) {
    for (const Sample& sample : bench.samples.first(std::min<size_t>(bench.samples.size(), 3))) {
      bench.announce(&sample);
      while_doing(when, [&] { Trial(*second, sample).expect_right(); });
    }
    bench.announce(nullptr);
  };
  bench.announce(nullptr);
  first.reset();
  run_some("after another backend was closed");
  second.reset();
  while_doing("after every backend was closed", [&] { second.emplace(subject); });
  run_some("after it was closed and opened again");
  if (bench.samples.empty()) return "open and close only: there is no case to make a delegate from";
  return "two backends at once, reopening, and delegates that change threads";
}

std::string check_option(const Workbench& bench, const OptionSpec& option) {
  std::vector<std::string> tried;
  for (const OptionValue& value : values_to_try(option)) {
    const std::string text = printable(option_text(value));
    while_doing("set to " + text, [&] {
      const Refusal refusal = try_option_value(bench, option, value);
      tried.push_back(refusal ? formatted("{} (turned down: {})", text, *refusal) : text);
    });
  }
  return join(tried);
}

std::string check_concurrency(const Workbench& bench) {
  const Rig rig(bench.subject);
  const BackendTraits& traits = rig.backend().traits();
  const std::span<const Sample> samples = bench.samples;
  while_doing("with other delegates at work", [&] {
    on_each_thread([&](size_t thread) {
      for (size_t i = thread; i < samples.size(); i += kCallers) {
        if (!rig.accepts(samples[i])) raise(ErrorCode::Failed, "check changed its answer");
        run_repeatedly(Trial(rig, samples[i]), samples[i], thread);
      }
    });
  });
  const size_t delegates = traits.max_delegates == 0 ? kCallers : traits.max_delegates;
  for (const Sample& sample : samples) {
    bench.announce(&sample);
    while_doing("with several delegates of one region at work", [&] {
      on_each_thread([&](size_t thread) {
        if (thread < delegates) run_repeatedly(Trial(rig, sample), sample, thread);
      });
    });
    if (!traits.reentrant) continue;
    while_doing("with one reentrant delegate on several threads", [&] {
      const Trial shared(rig, sample);
      on_each_thread([&](size_t thread) { run_repeatedly(shared, sample, thread); });
    });
  }
  return formatted("{} on {} threads{}", counted(samples.size(), "case"), kCallers,
                   traits.reentrant ? ", also through one delegate" : "");
}

std::string store_samples(const Workbench& bench) {
  const Rig rig(bench.subject);
  const Rig compiler(bench.subject, bench.subject.manifest->offline_compile);
  WireWriter out;
  bool has_any = false;
  for (const Sample& sample : bench.samples) {
    bench.announce(&sample);
    const std::optional<Blob> blob = compiler.compile(sample);
    out.put(blob.has_value());
    if (blob) out.text(blob->bytes.text()).text(blob->tag);
    const auto constants = Trial(rig, sample, {blob}).stored_constants();
    out.put(constants.size());
    for (const auto& [key, bytes] : constants) out.put(key).text(bytes.text());
    has_any = has_any || blob || !constants.empty();
  }
  return has_any ? out.bytes() : std::string();
}

std::string check_stored(const Workbench& bench, std::string_view stored_bytes) {
  const Rig rig(bench.subject);
  WireReader in(stored_bytes);
  const auto read_bytes = [&] {
    const std::string_view bytes = in.view();
    return copy_bytes(bytes.data(), bytes.size());
  };
  size_t blobs = 0;
  size_t constants = 0;
  for (const Sample& sample : bench.samples) {
    bench.announce(&sample);
    Stored stored;
    if (in.flag()) stored.blob = Blob{read_bytes(), in.text()};
    for (size_t left = in.count(); left > 0; --left) {
      const auto key = in.get<Digest>();
      stored.constants[key] = read_bytes();
    }
    blobs += stored.blob ? 1 : 0;
    constants += stored.constants.size();
    if (stored.blob && rig.backend().traits().judges_blobs) {
      if (const Refusal refusal = rig.backend().accepts_blob(stored.blob->tag)) {
        raise(ErrorCode::Failed, "accepts_blob refuses the plugin's own blob: {}", *refusal);
      }
    }
    while_doing("from what another process stored",
                [&] { Trial(rig, sample, stored).expect_right(); });
  }
  return formatted("{} and {} run in another process", counted(blobs, "blob"),
                   counted(constants, "stored constant"));
}

}  // namespace tenon::check
