#include "partition/partition.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "partition/offers.hpp"
#include "partition/unplaced.hpp"
#include "partition/wide_borders.hpp"

namespace tenon {
namespace {

Result<BackendMatcher> matcher_for(const OpenBackend& backend) {
  auto patterns = PatternSet::parse(backend.id(), backend.instance->traits().patterns);
  if (!patterns) return patterns.error();
  return BackendMatcher{backend.instance, std::move(*patterns),
                        std::make_shared<OptionView>(backend.options, OptionStage::Compile)};
}

PartitionSetup setup_for(const MethodBackends& backends, std::span<const SourceNode> source_nodes,
                         const Logger& log) {
  std::vector<std::optional<BackendMatcher>> matchers(backends.list.size());
  std::vector<bool> can_serve(matchers.size());
  for (size_t i = 0; i < matchers.size(); ++i) {
    const OpenBackend& backend = backends.list[i];
    Result<BackendMatcher> matcher = matcher_for(backend);
    if (matcher || backend.required) {
      matchers[i] = std::move(matcher).get();
      can_serve[i] = true;
      continue;
    }
    log.warning_once(formatted("{} {} skipped: {}", backend.id(), backend.manifest->version,
                               matcher.error().message));
  }
  return {backends, std::move(matchers), PlaceRules(backends, can_serve, source_nodes, log)};
}

}  // namespace

bool is_host_step(const Node& node) {
  return runs_on_host(node) || (node.is("Slice") && node.find(kSliceOnHost) != nullptr);
}

Partitioner::Partitioner(const MethodBackends& backends, std::span<const SourceNode> source_nodes,
                         const Logger& log)
    : setup_(setup_for(backends, source_nodes, log)) {
  if (!backends.evaluator) return;
  if (Result<BackendMatcher> matcher = matcher_for(*backends.evaluator)) {
    evaluator_ = std::move(*matcher);
  }
}

Partition Partitioner::run(Graph graph, const PartitionRequest& request,
                           Evaluator& evaluator) const {
  Partition partition = offer_nodes(setup_, std::move(graph), request, evaluator);
  widen_borders(partition, setup_, request.recorder);
  return partition;
}

std::optional<Match> Partitioner::match_for_evaluator(const Graph& alone) const {
  if (!evaluator_ || alone.nodes.size() != 1) return std::nullopt;
  return match_only_node(alone, *evaluator_);
}

void Partitioner::check_operators(const Graph& graph) const {
  std::vector<std::pair<const Node*, std::string>> unserved;
  find_unserved(graph, unserved);
  if (!unserved.empty()) throw Exception(unplaced_error(unserved));
}

// What the evaluator knows may yet be folded away once there are shapes, as Shape and Size are.
bool Partitioner::may_be_served(const Graph& graph, const Node& node) const {
  const auto knows = [&](const std::optional<BackendMatcher>& matcher) {
    return matcher && !matcher->patterns.mentioning(node).empty();
  };
  return knows(evaluator_) || std::ranges::any_of(setup_.matchers, knows) ||
         is_replaced_by_inference(node) || runs_on_host(node) ||
         (has_decomposition(node) && obstacle_to_parts(graph, node).empty());
}

void Partitioner::find_unserved(const Graph& graph,
                                std::vector<std::pair<const Node*, std::string>>& unserved) const {
  for (const Node& node : graph.nodes) {
    if (!may_be_served(graph, node)) {
      std::string why = why_unserved(obstacle_to_parts(graph, node));
      if (node.domain == "com.microsoft.nchwc") {
        why +=
            "; ONNX Runtime laid the file out for one CPU, so use the original, or save it at "
            "ORT_ENABLE_EXTENDED";
      }
      unserved.emplace_back(&node, std::move(why));
    }
    if (!runs_on_host(node)) continue;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) find_unserved(*attribute.graph, unserved);
    }
  }
}

std::string Partitioner::why_unserved(std::string_view obstacle) const {
  std::vector<std::string> ids;
  for (size_t i = 0; i < setup_.matchers.size(); ++i) {
    if (setup_.matchers[i]) ids.push_back(setup_.backends.list[i].id());
  }
  if (ids.empty()) return "no backend is available";
  const std::string unmatched = "no pattern for the operator in " + join(ids);
  return obstacle.empty() ? unmatched : formatted("{}, and no parts with {}", unmatched, obstacle);
}

}  // namespace tenon
