// Random graphs under random sets of patterns.
#include <rapidcheck.h>

#include <set>

#include "partition_fixture.hpp"

namespace tenon::test {
namespace {

// It draws from RapidCheck, which can then shrink a failure.
size_t below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

// HardSwish has parts, and no mimic can run it whole.
const std::array<std::string, 4> kUnary = {"Relu", "Neg", "Tanh", "HardSwish"};
const std::array<std::string, 3> kBinary = {"Add", "Sub", "Mul"};

ModelBuilder draw_model() {
  ModelBuilder model;
  std::vector<ValueId> values = {model.input("x", {2, 3}), model.input("y", {2, 3})};
  const ValueId weights = model.weights({2, 3});
  std::set<ValueId> unread;
  const auto draw_value = [&] {
    const size_t reach = below(4) == 0 ? values.size() : 2;
    const ValueId value = values[values.size() - 1 - below(reach)];
    unread.erase(value);
    return value;
  };
  for (size_t i = 1 + below(30); i > 0; --i) {
    std::vector<ValueId> inputs = {draw_value()};
    if (below(2) == 0) inputs.push_back(below(4) == 0 ? weights : draw_value());
    values.push_back(model.node(inputs.size() == 1 ? kUnary[below(4)] : kBinary[below(3)], inputs));
    unread.insert(values.back());
  }
  unread.insert(values[2 + below(values.size() - 2)]);
  for (const ValueId value : unread) model.output(value);
  return model;
}

std::string draw_term(int depth, int& names) {
  if (depth >= 3 || (depth > 0 && below(3) == 0)) {
    const std::array<std::string, 6> operands = {"_", "_", "a", "b", "const w", "n0"};
    return operands[below(operands.size())];
  }
  const bool is_unary = below(2) == 0;
  std::string text = below(3) == 0 ? formatted("n{}=", names++) : "";
  text += is_unary ? kUnary[below(3)] : kBinary[below(3)];
  text += '|' + (is_unary ? kUnary[below(3)] : kBinary[below(3)]);
  if (below(2) == 0) text += '?';
  std::string inputs = draw_term(depth + 1, names);
  if (is_unary) return text + '(' + inputs + ')';
  inputs += ", " + draw_term(depth + 1, names);
  return below(2) == 0 ? text + '{' + inputs + '}' : text + '(' + inputs + ')';
}

std::string draw_patterns() {
  std::string text;
  for (size_t i = below(5); i > 0; --i) {
    int names = 0;
    const size_t priority = below(3);
    text += formatted("p{} {} {};", i, priority, draw_term(0, names));
  }
  return text;
}

// Walks the regions as the runtime would. Returns, for each, the regions that it reads from.
std::vector<std::set<size_t>> check_that_it_can_run(const Partition& partition) {
  const Graph& graph = partition.graph;
  std::vector<int> times_placed(graph.nodes.size());
  std::map<ValueId, size_t> exported;
  std::vector<std::set<size_t>> sources;
  for (const Region& region : partition.regions) {
    sources.emplace_back();
    std::set<ValueId> in_region(graph.inputs.begin(), graph.inputs.end());
    for (const Match& match : region.matches) {
      std::set<ValueId> in_match;
      for (const NodeId id : match.nodes) {
        ++times_placed[id];
        for (const ValueId input : graph.node(id).inputs) {
          if (graph.value(input).constant || in_match.contains(input) ||
              in_region.contains(input)) {
            continue;
          }
          RC_ASSERT(exported.contains(input));
          sources.back().insert(exported[input]);
        }
        in_match.insert(graph.node(id).output(0));
      }
      in_region.insert(graph.node(match.nodes.back()).output(0));
    }
    for (const ValueId output : region.outputs) {
      RC_ASSERT(in_region.contains(output));
      exported[output] = sources.size() - 1;
    }
  }
  RC_ASSERT(times_placed == std::vector<int>(graph.nodes.size(), 1));
  return sources;
}

// Two regions of one backend must have another backend's between them.
void check_that_none_could_merge(const Partition& partition,
                                 const std::vector<std::set<size_t>>& sources) {
  std::vector<std::set<size_t>> ancestors(sources.size());
  for (size_t later = 0; later < sources.size(); ++later) {
    for (const size_t source : sources[later]) {
      ancestors[later].insert(ancestors[source].begin(), ancestors[source].end());
    }
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (partition.regions[earlier].backend != partition.regions[later].backend) continue;
      RC_ASSERT(ancestors[later].contains(earlier));
    }
    ancestors[later].insert(sources[later].begin(), sources[later].end());
  }
}

std::vector<std::vector<NodeId>> outline_of(const Partition& partition) {
  std::vector<std::vector<NodeId>> outline;
  for (const Region& region : partition.regions) {
    outline.push_back({region.backend});
    for (const Match& match : region.matches) outline.push_back(match.nodes);
  }
  return outline;
}

// Returns how many of the mimics' matches fuse several nodes.
size_t check_partition(const Method& method, const Method& reference) {
  const Partition partition = last_stage_of(method).partition;
  check_that_none_could_merge(partition, check_that_it_can_run(partition));
  RC_ASSERT(outline_of(last_stage_of(method).partition) == outline_of(partition));

  const std::vector<Tensor> inputs = random_inputs(method);
  const auto outputs = method.run(inputs).get();
  const auto expected = reference.run(inputs).get();
  for (size_t i = 0; i < outputs.size(); ++i) {
    RC_ASSERT(static_cast<bool>(same_answer(outputs[i], expected[i])));
  }
  size_t fused = 0;
  for (const Region& region : partition.regions) {
    for (const Match& match : region.matches) fused += match.nodes.size() > 1 ? 1 : 0;
  }
  return fused;
}

TEST(RandomPartitions, PlaceEachNodeOnceWithNoCycleAndGivePortablesAnswers) {
  const Mimics mimics;
  const TempDir files;
  HostOptions host_options = mimics.host_options();
  host_options.config_file =
      files.write("config.json", R"({"cache_dir": "cache", "cache_limit_mb": 0})");
  const Host host = Host::open(host_options).get();
  BackendOrder portable_alone;
  portable_alone.backends = {{"portable"}};
  portable_alone.exclusive = true;
  size_t fused_matches = 0;
  const auto property = [&] {
    LoadBackendOptionsMap options;
    for (const char* id : {"alpha", "beta"}) {
      const std::string patterns = draw_patterns();
      RC_LOG() << id << ": " << patterns << '\n';
      options.set(id, "patterns", patterns);
      options.set(id, "decline", kUnary[below(4)]);
    }
    // New patterns cost a probe, so each set meets several graphs.
    for (int graph = 0; graph < 3; ++graph) {
      const Program program = draw_model().program();
      fused_matches +=
          check_partition(program.load_method(host, kDefaultMethod, options).get(),
                          load_unplanned(program, host, kDefaultMethod, {}, portable_alone).get());
    }
  };
  rc::detail::TestParams settings;
  settings.seed = 5;
  settings.maxSuccess = 50;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), settings);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
  EXPECT_GT(fused_matches, 30U) << "the patterns hardly ever fused anything";
}

}  // namespace
}  // namespace tenon::test
