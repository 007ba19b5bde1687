#include "tools/check/motif_check.hpp"

#include <algorithm>
#include <array>
#include <queue>

#include "base/error.hpp"

namespace tenon::check {
namespace {

// Smaller is plainer. An empty tensor is a case of its own, and no simplification.
std::array<int64_t, 5> size_of(const Graph& graph, const Origin& origin) {
  enum Part : uint8_t { Empties, Nodes, Elements, Settings, Choices };
  std::array<int64_t, 5> size = {};
  for (const Node& node : graph.nodes) {
    ++size[Nodes];
    for (const ValueId id : node.inputs) {
      if (id == kNone) continue;
      const Shape& shape = *graph.value(id).shape;
      size[Empties] += std::ranges::count(shape, 0);
      size[Elements] += static_cast<int64_t>(*element_count(shape)) + std::ssize(shape);
    }
    for (const Attribute& attribute : node.attributes) {
      for (const int64_t number : attribute.ints) size[Settings] += std::abs(number);
    }
  }
  for (const Choice& choice : origin.choices) size[Choices] += choice.value;
  return size;
}

std::set<int64_t> plainer_values(const Choice& choice) {
  constexpr int64_t kAllTried = 8;
  std::set<int64_t> values = {0, 1, choice.value / 2, std::max<int64_t>(choice.value - 1, 0)};
  for (int64_t value = 2; value < choice.value && choice.value <= kAllTried; ++value)
    values.insert(value);
  values.erase(choice.value);
  return values;
}

class SampleRun {
 public:
  SampleRun(const Examination& examination, const Sample& sample)
      : examination_(examination), sample_(sample) {}

  Ruling run() && {
    const Status status = attempt([&] {
      const Trial trial(examination_.rig, sample_);
      const auto own = [&](size_t i, std::string_view when) {
        const DataSet& set = sample_.sets[i % sample_.sets.size()];
        return holds(trial.run(set, sample_.tolerance, i == 1), sample_, set, when);
      };
      if (!own(0, "") ||
          !own(1, "in a second run, on one thread, with tensors aligned to their element only"))
        return;
      if (sample_.siblings.empty()) return;
      for (const Sample& sibling : sample_.siblings) {
        ruling_.sibling = &sibling;
        if (!run_sibling(trial, sibling)) return;
      }
      ruling_.sibling = nullptr;
      own(0, "when run again, after other shapes or other regions with the same constants");
    });
    if (!status) ruling_.findings.wrong_answer = status.error().message;
    return ruling_;
  }

 private:
  bool run_sibling(const Trial& trial, const Sample& sibling) {
    const bool is_shared =
        examination_.rig.backend().traits().dynamic_shapes && sample_.is_reshaped(sibling);
    const DataSet& set = sibling.sets[0];
    const Findings findings =
        is_shared ? trial.run_reshaped(sibling)
                  : Trial(examination_.rig, sibling).run(set, sibling.tolerance, false);
    holds(findings, sibling, set,
          formatted("when {} then runs {}", is_shared ? "the same delegate" : "a second delegate",
                    sibling.summary()));
    ruling_.is_unsteady = false;  // the case itself has held
    return !ruling_.findings.wrong_answer;
  }

  bool holds(const Findings& findings, const Sample& sample, const DataSet& set,
             std::string_view when) {
    const std::string note = when.empty() ? "" : formatted(" ({})", when);
    if (findings.trespass && !ruling_.findings.trespass) {
      ruling_.findings.trespass = *findings.trespass + note;
    }
    if (!findings.wrong_answer) return true;
    ruling_.is_unsteady = is_ill_conditioned(examination_.host, sample, set);
    if (!ruling_.is_unsteady) ruling_.findings.wrong_answer = *findings.wrong_answer + note;
    return false;
  }

  const Examination& examination_;
  const Sample& sample_;
  Ruling ruling_;
};

}  // namespace

Ruling examine(const Examination& examination, const Sample& sample) {
  examination.announce(&sample);
  return SampleRun(examination, sample).run();
}

MotifReport MotifCheck::run(size_t random_cases, size_t most_covering, bool is_wildcard) {
  wants_siblings_ = most_covering > 0;
  report_.untried = maker_.draw_some(random_cases, [&](Sample sample) {
    accepted_.push_back(sample.origin);
    const Coverage::Marks marks = coverage_.accept(sample.graph);
    try_case(std::move(sample), marks);
  });
  if (!accepted_.empty()) {
    constexpr size_t kDrawsForEachCase = 10;
    const size_t most_refusals = is_wildcard ? maker_.refusals() + most_covering : SIZE_MAX;
    cover(explore(most_covering * (is_wildcard ? 2 : kDrawsForEachCase), most_refusals),
          most_covering);
  }
  report_.covered = coverage_.summary();
  report_.untested = coverage_.untested();
  for (const std::string& line : maker_.blind_spots().of(operators_)) {
    report_.untested.push_back(line + ", which no case has");
  }
  return report_;
}

// Asks the backend about many cases, and runs none. Most are near one that showed something new, so
// that a backend which accepts little is explored as well as one which accepts much.
std::vector<MotifCheck::Pooled> MotifCheck::explore(size_t draws, size_t most_refusals) {
  constexpr size_t kPatience = 400;
  constexpr size_t kHeartbeat = 64;
  std::vector<Pooled> pool;
  std::mt19937& random = maker_.random();
  for (size_t i = 0, idle = 0; i < draws && idle < kPatience && maker_.refusals() < most_refusals;
       ++i) {
    if (i % kHeartbeat == 0) examination_.announce(nullptr);
    std::optional<Candidate> candidate = i % 3 == 0
                                             ? maker_.fresh(maker_.some_type())
                                             : maker_.near(accepted_[random() % accepted_.size()]);
    if (!candidate) continue;
    bool is_new = false;
    pool.push_back(
        {candidate->drawing.origin, coverage_.accept(candidate->drawing.graph, &is_new)});
    if (is_new) accepted_.push_back(pool.back().origin);
    idle = is_new ? 0 : idle + 1;
  }
  return pool;
}

// The case that adds most goes first. A gain only falls, so a stale one is looked at again late.
void MotifCheck::cover(std::vector<Pooled> pool, size_t most) {
  std::priority_queue<std::pair<size_t, size_t>> best;
  for (size_t i = 0; i < pool.size(); ++i) best.emplace(SIZE_MAX, i);
  while (most > 0 && !best.empty()) {
    const size_t index = best.top().second;
    best.pop();
    const size_t gain = coverage_.gain(pool[index].marks);
    if (gain == 0) continue;
    if (!best.empty() && gain < best.top().first) {
      best.emplace(gain, index);
      continue;
    }
    --most;
    if (auto sample = sample_of(maker_.exactly(pool[index].origin), false)) {
      try_case(std::move(*sample), pool[index].marks);
    }
  }
}

std::optional<Sample> MotifCheck::sample_of(std::optional<Candidate> candidate,
                                            bool with_siblings) {
  std::optional<Sample> sample = candidate ? maker_.answered(std::move(*candidate)) : std::nullopt;
  if (sample && with_siblings) maker_.add_siblings(*sample);
  return sample;
}

void MotifCheck::try_case(Sample sample, const Coverage::Marks& marks) {
  constexpr size_t kSiblingsEvery = 6;
  for (const Node& node : sample.graph.nodes) operators_.insert(node.op);
  Ruling ruling = examine(examination_, sample);
  const auto is_clean = [](const Ruling& one) {
    return !one.findings.wrong_answer && !one.findings.trespass && !one.is_unsteady;
  };
  if (is_clean(ruling) && wants_siblings_ && report_.passed % kSiblingsEvery == 1) {
    examination_.announce(nullptr);
    maker_.add_siblings(sample);
    ruling = examine(examination_, sample);
    // A sibling that is wrong by itself is the plainer case.
    if (ruling.findings.wrong_answer && ruling.sibling != nullptr) {
      Sample alone = *ruling.sibling;
      if (const Ruling own = examine(examination_, alone); own.findings.wrong_answer) {
        ruling = own;
        sample = std::move(alone);
      }
    }
  }
  if (ruling.findings.trespass && examination_.on_trespass) {
    const auto [small, findings] = shrunk(sample, ruling.findings, [](const Ruling& one) {
      return one.findings.trespass.has_value();
    });
    examination_.announce(&small);
    std::exchange(examination_.on_trespass, {})(*findings.trespass);
  }
  if (ruling.findings.wrong_answer) {
    const auto [small, findings] = shrunk(sample, ruling.findings, [](const Ruling& one) {
      return one.findings.wrong_answer.has_value();
    });
    examination_.announce(&small);
    raise(ErrorCode::Failed, "{}", *findings.wrong_answer);
  }
  ++(ruling.is_unsteady ? report_.unsteady : report_.passed);
  if (!ruling.is_unsteady) coverage_.count_as_tested(marks);
}

std::pair<Sample, Findings> MotifCheck::shrunk(Sample sample, Findings findings,
                                               const Fails& fails) {
  constexpr size_t kMostRuns = 300;
  size_t runs = 0;
  const bool with_siblings = !sample.siblings.empty();
  const auto improves = [&](const Origin& origin) {
    if (runs == kMostRuns) return false;
    examination_.announce(nullptr);
    std::optional<Candidate> candidate = maker_.exactly(origin);
    if (!candidate || size_of(candidate->drawing.graph, candidate->drawing.origin) >=
                          size_of(sample.graph, sample.origin)) {
      return false;
    }
    std::optional<Sample> smaller = sample_of(std::move(candidate), with_siblings);
    if (!smaller) return false;
    ++runs;
    const Ruling ruling = examine(examination_, *smaller);
    if (!fails(ruling)) return false;
    sample = std::move(*smaller);
    findings = ruling.findings;
    return true;
  };
  improves({sample.origin.dtype, sample.origin.data_seed});
  for (bool has_improved = true; std::exchange(has_improved, false);) {
    for (size_t i = 0; i < sample.origin.choices.size(); ++i) {
      for (const int64_t value : plainer_values(sample.origin.choices[i])) {
        Origin origin = sample.origin;
        origin.choices[i].value = value;
        if (!improves(origin)) continue;
        has_improved = true;
        break;
      }
    }
  }
  return {std::move(sample), std::move(findings)};
}

void MotifCheck::retry_smaller(const Origin& origin, bool with_siblings) {
  if (std::optional<Sample> sample = sample_of(maker_.exactly(origin), with_siblings)) {
    shrunk(std::move(*sample), {}, [](const Ruling& /*ruling*/) { return false; });
  }
}

}  // namespace tenon::check
