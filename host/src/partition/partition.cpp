#include "partition/partition.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "partition/placement.hpp"

namespace tenon {
namespace {

Result<Bidder> bidder_for(const Contender& contender) {
  auto patterns = PatternSet::parse(contender.id(), contender.backend->traits().patterns);
  TENON_TRY(patterns);
  return Bidder{contender.backend, std::move(*patterns),
                std::make_shared<OptionView>(contender.options, OptionStage::Compile)};
}

class PatternPartitioner final : public Partitioner {
 public:
  PatternPartitioner(const Lineup& lineup, const Logger& log) : contest_{lineup, log} {}

  Status read_patterns() {
    for (const Contender& contender : contest_.lineup.contenders) {
      Result<Bidder> bidder = bidder_for(contender);
      if (bidder) {
        contest_.bidders.emplace_back(std::move(*bidder));
        continue;
      }
      if (contender.required) return bidder.error();
      contest_.log.warning_once(formatted("{} {} skipped: {}", contender.id(),
                                          contender.manifest->version, bidder.error().message));
      contest_.bidders.emplace_back();
    }
    if (!contest_.lineup.evaluator) return {};
    if (Result<Bidder> bidder = bidder_for(*contest_.lineup.evaluator)) {
      evaluator_ = std::move(*bidder);
    }
    return {};
  }

  Status read_rules(std::span<const SourceNode> source_nodes) {
    const std::vector<PlaceRule>& rules = contest_.lineup.order.place;
    if (!rules.empty()) contest_.rule_of_source.assign(source_nodes.size(), kNone);
    for (size_t index = 0; index < rules.size(); ++index) {
      const PlaceRule& rule = rules[index];
      bool matches_any = false;
      for (size_t i = 0; i < source_nodes.size(); ++i) {
        if (!rule.matches(source_nodes[i].name)) continue;
        matches_any = true;
        int& first = contest_.rule_of_source[i];
        if (first == kNone) first = static_cast<int>(index);
      }
      if (!matches_any) {
        contest_.log.warning_once(
            formatted("{}: {} matches no node of the model", rule.source, in_quotes(rule.nodes)));
      }
      contest_.contender_of_rule.push_back(find_contender(rule.backend));
      if (contest_.contender_of_rule.back() == kNone) TENON_TRY(contest_.rule_failed(absent(rule)));
    }
    return {};
  }

  Result<Partition> run(Graph graph, const PartitionRequest& request,
                        Evaluator& evaluator) const override {
    return guarded([&] { return place_nodes(contest_, std::move(graph), request, evaluator); });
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
  int find_contender(const BackendRef& wanted) const {
    const std::vector<Contender>& contenders = contest_.lineup.contenders;
    for (size_t i = 0; i < contenders.size(); ++i) {
      if (contest_.bidders[i] && contenders[i].id() == wanted.id &&
          version_matches(contenders[i].manifest->version, wanted.pin)) {
        return static_cast<int>(i);
      }
    }
    return kNone;
  }

  Error absent(const PlaceRule& rule) const {
    std::string why = "it is not among the backends that serve this model";
    for (const auto& [id, reason] : contest_.lineup.absent) {
      if (id == rule.backend.id || id == rule.backend.text()) why = reason;
    }
    return make_error(ErrorCode::BackendUnavailable, "{}: cannot place {} on {}: {}", rule.source,
                      in_quotes(rule.nodes), in_quotes(rule.backend.text()), why);
  }

  // What the evaluator knows may yet be folded away once there are shapes, as Shape and Size are.
  bool may_be_served(const Graph& graph, const Node& node) const {
    const auto knows = [&](const std::optional<Bidder>& bidder) {
      return bidder && !bidder->patterns.mentioning(node).empty();
    };
    return knows(evaluator_) || std::ranges::any_of(contest_.bidders, knows) ||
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
    for (size_t i = 0; i < contest_.bidders.size(); ++i) {
      if (contest_.bidders[i]) ids.push_back(contest_.lineup.contenders[i].id());
    }
    if (ids.empty()) return "no backend is available";
    const std::string unmatched = "no pattern for the operator in " + join(ids);
    return obstacle.empty() ? unmatched
                            : formatted("{}, and no parts with {}", unmatched, obstacle);
  }

  Contest contest_;
  std::optional<Bidder> evaluator_;
};

}  // namespace

Result<std::unique_ptr<Partitioner>> Partitioner::create(const Lineup& lineup,
                                                         std::span<const SourceNode> source_nodes,
                                                         const Logger& log) {
  auto partitioner = std::make_unique<PatternPartitioner>(lineup, log);
  TENON_TRY(partitioner->read_patterns());
  TENON_TRY(partitioner->read_rules(source_nodes));
  return std::unique_ptr<Partitioner>(std::move(partitioner));
}

}  // namespace tenon
