#include "tools/compare.hpp"

#include <algorithm>
#include <set>

#include "base/answers.hpp"
#include "base/error.hpp"
#include "graph/operators.hpp"
#include "runtime/inspection.hpp"
#include "tools/reference.hpp"

namespace tenon {
namespace {

class StageComparer {
 public:
  StageComparer(const Host& host, const Method& method, const Graph& graph,
                std::span<const Tensor> values, Comparison& result)
      : host_(host),
        method_(method),
        graph_(graph),
        right_(values.begin(), values.end()),
        result_(result) {}

  void compare(const Region& region, const std::function<void(std::string_view)>& on_match) {
    const bool is_suspect = region.backend != kHostRuns && id_of(region) != kFallbackId;
    const size_t earlier = result_.divergences.size();
    for (const Match& match : region.matches) {
      if (on_match) on_match(names_of(match)[0]);
      if (!compute_reference(region, match) || !is_suspect) continue;
      ++result_.matches;
      report(region, first_departure(region, {&match, 1}, results_of(match)), true);
    }
    if (!is_suspect) return;
    ++result_.regions;
    if (region.matches.size() > 1 && result_.divergences.size() == earlier) compare_whole(region);
  }

 private:
  struct Departure {
    const Match* match;
    std::string detail;
  };

  const std::string& id_of(const Region& region) const {
    return backends_of(method_).list[region.backend].id();
  }

  std::vector<ValueId> results_of(const Match& match) const {
    return outputs_of(graph_.node(match.nodes.back()));
  }

  std::vector<std::string> names_of(const Match& match) const {
    std::set<int32_t> origins;
    for (const NodeId id : match.nodes) {
      origins.insert(graph_.node(id).origins.begin(), graph_.node(id).origins.end());
    }
    // The nodes of a body have their owner's origin, but names of their own.
    const auto is_owner = [&](int32_t origin) {
      return is_control_flow({.op = source_nodes_of(method_)[origin].op});
    };
    if (std::ranges::all_of(origins, is_owner)) return {graph_.node(match.nodes[0]).name};
    std::vector<std::string> names;
    names.reserve(origins.size());
    for (const int32_t origin : origins) names.push_back(source_nodes_of(method_)[origin].name);
    return names;
  }

  // False if the fallback cannot run the match: its own backend's answer then has to do.
  bool compute_reference(const Region& region, const Match& match) {
    const std::vector<ValueId> outputs = results_of(match);
    const auto computed = guarded([&] {
      Excerpt excerpt = excerpt_of(graph_, match.nodes, outputs);
      std::vector<Tensor> inputs;
      inputs.reserve(excerpt.sources.size());
      for (const ValueId id : excerpt.sources) inputs.push_back(right_[id]);
      return load_reference(host_, std::move(excerpt.graph))->run(inputs);
    });
    if (computed) {
      for (size_t i = 0; i < outputs.size(); ++i) right_[outputs[i]] = (*computed)[i];
      return true;
    }
    if (computed.error().code != ErrorCode::Unsupported || region.backend == kHostRuns) {
      throw Exception(at_place("the reference", computed.error()));
    }
    run_matches(method_, region.backend, graph_, {&match, 1}, outputs, right_).get();
    for (const std::string& name : names_of(match)) result_.unchecked.push_back(name);
    return false;
  }

  // With every match's results asked for, the first wrong one shows; but asking changes the region,
  // so that is only done once the region as it really runs is wrong.
  void compare_whole(const Region& region) {
    const auto as_it_runs = first_departure(region, region.matches, region.outputs);
    if (!as_it_runs) return;
    std::vector<ValueId> every;
    for (const Match& match : region.matches) {
      for (const ValueId id : results_of(match)) every.push_back(id);
    }
    const auto opened_up = first_departure(region, region.matches, every);
    report(region, opened_up ? opened_up : as_it_runs, false);
  }

  std::optional<Departure> first_departure(const Region& region, std::span<const Match> matches,
                                           std::span<const ValueId> outputs) const {
    std::vector<Tensor> values(right_.size());
    const auto& patterns = backends_of(method_).list[region.backend].instance->traits().patterns;
    double stated = 0;
    for (const Match& match : matches) {
      stated = std::max(stated, patterns[match.pattern_index].tolerance);
      for (const NodeId node : match.nodes) {
        for (const ValueId id : graph_.node(node).inputs) {
          if (id != kNone) values[id] = right_[id];
        }
      }
    }
    for (const ValueId id : outputs) values[id] = {};
    const Status ran = run_matches(method_, region.backend, graph_, matches, outputs, values);
    if (!ran) return Departure{matches.data(), "it failed: " + ran.error().message};
    for (const Match& match : matches) {
      for (const ValueId id : results_of(match)) {
        if (std::ranges::count(outputs, id) == 0) continue;
        if (const auto how = departure(values[id], right_[id], Tolerance::same_answer(stated))) {
          return Departure{&match, formatted("{}: {}", in_quotes(graph_.value(id).name), *how)};
        }
      }
    }
    return std::nullopt;
  }

  void report(const Region& region, const std::optional<Departure>& found, bool alone) {
    if (!found) return;
    result_.divergences.push_back({names_of(*found->match), id_of(region),
                                   id_of(region) + '.' + found->match->pattern, alone,
                                   found->detail});
  }

  const Host& host_;
  const Method& method_;
  const Graph& graph_;
  // By value id.
  std::vector<Tensor> right_;
  Comparison& result_;
};

}  // namespace

Result<Comparison> compare(const Host& host, const Method& method, std::span<const Tensor> inputs,
                           const std::function<void(std::string_view node)>& on_match) {
  Comparison result;
  std::set<const Partition*> seen;  // a loop's body is compared in its first iteration
  RunObserver observer;
  observer.on_stage = [](const Graph&, const Partition&) {};
  observer.on_inputs = [&](const Partition& partition, std::span<const Tensor> values) {
    if (!seen.insert(&partition).second) return;
    StageComparer comparer(host, method, partition.graph, values, result);
    for (const Region& region : partition.regions) comparer.compare(region, on_match);
  };
  const auto ran = observe(method, inputs, observer, false);
  // A wrong answer may well make the rest of the run fail, and is then the better report.
  if (!ran && result.divergences.empty()) return ran.error();
  return result;
}

}  // namespace tenon
