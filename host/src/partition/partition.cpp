#include "partition/partition.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "partition/placement.hpp"

namespace tenon {
namespace {

Result<BackendMatcher> matcher_for(const OpenBackend& backend) {
  auto patterns = PatternSet::parse(backend.id(), backend.instance->traits().patterns);
  TENON_TRY(patterns);
  return BackendMatcher{backend.instance, std::move(*patterns),
                        std::make_shared<OptionView>(backend.options, OptionStage::Compile)};
}

class PatternPartitioner final : public Partitioner {
 public:
  PatternPartitioner(const MethodBackends& backends, const Logger& log) : setup_{backends, log} {}

  Status read_patterns() {
    for (const OpenBackend& backend : setup_.backends.list) {
      Result<BackendMatcher> matcher = matcher_for(backend);
      if (matcher) {
        setup_.matchers.emplace_back(std::move(*matcher));
        continue;
      }
      if (backend.required) return matcher.error();
      setup_.log.warning_once(formatted("{} {} skipped: {}", backend.id(),
                                        backend.manifest->version, matcher.error().message));
      setup_.matchers.emplace_back();
    }
    if (!setup_.backends.evaluator) return {};
    if (Result<BackendMatcher> matcher = matcher_for(*setup_.backends.evaluator)) {
      evaluator_ = std::move(*matcher);
    }
    return {};
  }

  Status read_rules(std::span<const SourceNode> source_nodes) {
    const std::vector<PlaceRule>& rules = setup_.backends.order.place;
    if (!rules.empty()) setup_.rule_of_source.assign(source_nodes.size(), kNone);
    for (size_t index = 0; index < rules.size(); ++index) {
      const PlaceRule& rule = rules[index];
      bool matches_any = false;
      for (size_t i = 0; i < source_nodes.size(); ++i) {
        if (!rule.matches(source_nodes[i].name)) continue;
        matches_any = true;
        int& first = setup_.rule_of_source[i];
        if (first == kNone) first = static_cast<int>(index);
      }
      if (!matches_any) {
        setup_.log.warning_once(
            formatted("{}: {} matches no node of the model", rule.source, in_quotes(rule.nodes)));
      }
      setup_.backend_of_rule.push_back(find_backend(rule.backend));
      if (setup_.backend_of_rule.back() == kNone) TENON_TRY(setup_.rule_failed(absent(rule)));
    }
    return {};
  }

  Result<Partition> run(Graph graph, const PartitionRequest& request,
                        Evaluator& evaluator) const override {
    return guarded([&] { return place_nodes(setup_, std::move(graph), request, evaluator); });
  }

  std::optional<Match> match_for_evaluator(const Graph& alone) const override {
    if (!evaluator_ || alone.nodes.size() != 1) return std::nullopt;
    Links links;
    links.order = {0};
    links.index(alone);
    std::vector<uint8_t> offered = {1};
    GraphView view;
    std::vector<Match> taken = take_matches(alone, links, *evaluator_, offered, view, nullptr);
    if (taken.empty()) return std::nullopt;
    return std::move(taken[0]);
  }

  Status check_operators(const Graph& graph) const override {
    std::vector<std::pair<const Node*, std::string>> hopeless;
    find_hopeless(graph, hopeless);
    if (hopeless.empty()) return {};
    return unplaced_error(hopeless);
  }

 private:
  int find_backend(const BackendRef& wanted) const {
    const std::vector<OpenBackend>& backends = setup_.backends.list;
    for (size_t i = 0; i < backends.size(); ++i) {
      if (setup_.matchers[i] && backends[i].id() == wanted.id &&
          version_matches(backends[i].manifest->version, wanted.pin)) {
        return static_cast<int>(i);
      }
    }
    return kNone;
  }

  Error absent(const PlaceRule& rule) const {
    std::string why = "it is not among the backends that serve this model";
    for (const auto& [id, reason] : setup_.backends.absent) {
      if (id == rule.backend.id || id == rule.backend.text()) why = reason;
    }
    return make_error(ErrorCode::BackendUnavailable, "{}: cannot place {} on {}: {}", rule.source,
                      in_quotes(rule.nodes), in_quotes(rule.backend.text()), why);
  }

  // What the evaluator knows may yet be folded away once there are shapes, as Shape and Size are.
  bool may_be_served(const Graph& graph, const Node& node) const {
    const auto knows = [&](const std::optional<BackendMatcher>& matcher) {
      return matcher && !matcher->patterns.mentioning(node).empty();
    };
    return knows(evaluator_) || std::ranges::any_of(setup_.matchers, knows) ||
           is_replaced_by_inference(node) || is_control_flow(node) ||
           (has_decomposition(node) && obstacle_to_parts(graph, node).empty());
  }

  void find_hopeless(const Graph& graph,
                     std::vector<std::pair<const Node*, std::string>>& hopeless) const {
    for (const Node& node : graph.nodes) {
      if (!may_be_served(graph, node))
        hopeless.emplace_back(&node, why_hopeless(obstacle_to_parts(graph, node)));
      if (!is_control_flow(node)) continue;
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) find_hopeless(*attribute.graph, hopeless);
      }
    }
  }

  std::string why_hopeless(std::string_view obstacle) const {
    std::vector<std::string> ids;
    for (size_t i = 0; i < setup_.matchers.size(); ++i) {
      if (setup_.matchers[i]) ids.push_back(setup_.backends.list[i].id());
    }
    if (ids.empty()) return "no backend is available";
    const std::string unmatched = "no pattern for the operator in " + join(ids);
    return obstacle.empty() ? unmatched
                            : formatted("{}, and no parts with {}", unmatched, obstacle);
  }

  PartitionSetup setup_;
  std::optional<BackendMatcher> evaluator_;
};

}  // namespace

Result<std::unique_ptr<Partitioner>> Partitioner::create(const MethodBackends& backends,
                                                         std::span<const SourceNode> source_nodes,
                                                         const Logger& log) {
  auto partitioner = std::make_unique<PatternPartitioner>(backends, log);
  TENON_TRY(partitioner->read_patterns());
  TENON_TRY(partitioner->read_rules(source_nodes));
  return std::unique_ptr<Partitioner>(std::move(partitioner));
}

}  // namespace tenon
