#include "partition/placement.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "partition/draft.hpp"

namespace tenon {
namespace {

// "a, b, c and 9 more". The first node of each operator is never among those left out.
std::string abridged(std::span<const Node* const> nodes) {
  constexpr size_t kShown = 20;
  std::set<std::pair<std::string_view, std::string_view>> operators;
  std::vector<std::string> labels;
  for (const Node* node : nodes) {
    const bool is_first = operators.emplace(node->domain, node->op).second;
    if (is_first || labels.size() < kShown) labels.push_back(node->label());
  }
  if (labels.size() == nodes.size()) return join(labels);
  return formatted("{} and {} more", join(labels), nodes.size() - labels.size());
}

class Placement {
 public:
  Placement(const PartitionSetup& setup, Graph graph, const PartitionRequest& request,
            Evaluator& evaluator)
      : setup_(setup),
        request_(request),
        losses_(setup.backends),
        draft_(std::move(graph), evaluator),
        split_last_(draft_.given_count()),
        want_reasons_(request.want_reasons) {
    for (int i = 0; i < backend_count(); ++i) {
      if (setup.matchers[i] && !setup.backends.list[i].placed_only) last_ = i;
    }
  }

  Result<Partition> run() && {
    attempt();
    if (const std::vector<NodeId> left = draft_.left(); !left.empty()) {
      // A backend may have split a node into parts that nobody takes, which a later one takes
      // whole. If not, the error needs the reasons.
      for (const NodeId id : left) split_last_[draft_.given(id)] = 1;
      want_reasons_ = true;
      draft_.restart();
      attempt();
      if (!draft_.left().empty()) return unplaced();
    }
    TENON_TRY(report_broken_rules());
    Partition partition = std::move(draft_).finish();
    if (!request_.want_reasons) return partition;
    for (auto& [key, reason] : declined_) {
      partition.declined.push_back({key.first, key.second, std::move(reason)});
    }
    return partition;
  }

 private:
  // The backend that gets the first offer of a given node, and the `place` rule that says so.
  struct Claim {
    int backend = kNone;
    int rule = kNone;
    // The backend has had its turn and took only some parts; the rest are free.
    bool spent = false;
  };

  int backend_count() const { return static_cast<int>(setup_.matchers.size()); }
  const std::string& id_of(int backend) const { return setup_.backends.list[backend].id(); }

  // The second round is for what a claimant declined, and for the last backend's leftover parts.
  void attempt() {
    declined_.clear();
    broken_rules_.clear();
    stake_claims();
    for (int round = 0; round < 2; ++round) {
      for (int backend = 0; backend < backend_count(); ++backend) offer_to(backend);
      claims_.assign(draft_.given_count(), {});
    }
  }

  void stake_claims() {
    claims_.assign(draft_.given_count(), {});
    for (size_t i = 0; i < claims_.size(); ++i) {
      Claim& claim = claims_[i];
      if (!request_.stored.empty()) {
        if (i < request_.stored.size()) claim.backend = request_.stored[i];
        continue;
      }
      for (const int32_t origin : draft_.graph().nodes[i].origins) {
        if (static_cast<size_t>(origin) >= setup_.rule_of_source.size()) continue;
        const int rule = setup_.rule_of_source[origin];
        if (rule != kNone && (claim.rule == kNone || rule < claim.rule)) claim.rule = rule;
      }
      if (claim.rule != kNone) claim.backend = setup_.backend_of_rule[claim.rule];
    }
  }

  void offer_to(int backend) {
    if (!setup_.matchers[backend]) return;
    std::vector<NodeId> open = offered_to(backend);
    if (open.empty()) return;
    const std::vector<NodeId> first_offered = open;
    const bool is_ruled = std::ranges::any_of(
        open, [&](NodeId id) { return claims_[draft_.given(id)].rule != kNone; });
    Reasons reasons;
    Reasons* wanted = want_reasons_ || is_ruled ? &reasons : nullptr;
    std::vector<NodeId> were_split;
    do {
      match(backend, open, wanted);
    } while (split(backend, open, were_split));
    for (auto at = were_split.rbegin(); at != were_split.rend(); ++at) {
      const bool is_claimed = claims_[draft_.given(*at)].backend == backend;
      if (backend != last_ || is_claimed) draft_.settle(*at);
    }
    if (!were_split.empty()) draft_.relink();
    note_left(backend, first_offered, wanted);
  }

  std::vector<NodeId> offered_to(int backend) {
    std::vector<NodeId> nodes = draft_.left();
    if (nodes.empty()) return nodes;
    std::unordered_map<NodeId, const std::string*> barred;
    for (const Declined& excluded : request_.excluded) {
      if (excluded.backend == backend) barred.emplace(excluded.node, &excluded.reason);
    }
    const bool placed_only = setup_.backends.list[backend].placed_only;
    std::erase_if(nodes, [&](NodeId id) {
      const NodeId given = draft_.given(id);
      const Claim& claim = claims_[given];
      if (placed_only && claim.backend != backend) return true;
      if (claim.backend != kNone && claim.backend != backend && !claim.spent) {
        if (want_reasons_) declined_[{given, backend}] = why_claimed(claim);
        return true;
      }
      if (barred.empty()) return false;
      const auto found = barred.contains(given) ? barred.find(given) : barred.find(kNone);
      if (found != barred.end()) decline(given, backend, *found->second);
      return found != barred.end();
    });
    return nodes;
  }

  std::string why_claimed(const Claim& claim) const {
    if (claim.rule == kNone) return "the compiled program gives it to " + id_of(claim.backend);
    return formatted("the rule at {} places it on {}",
                     setup_.backends.order.place[claim.rule].source, id_of(claim.backend));
  }

  // Leaves in `open` what was not taken.
  void match(int backend, std::vector<NodeId>& open, Reasons* reasons) {
    offered_.assign(draft_.graph().nodes.size(), 0);
    for (const NodeId id : open) offered_[id] = 1;
    for (Match& taken :
         take_matches(draft_.graph(), draft_.links(), *setup_.matchers[backend], offered_, view_,
                      reasons, [&] { return losses_.lost(backend); })) {
      if (!declined_.empty()) {
        for (const NodeId id : taken.nodes) declined_.erase({draft_.given(id), backend});
      }
      draft_.take(backend, std::move(taken));
    }
    std::erase_if(open, [&](NodeId id) { return draft_.is_taken(id); });
  }

  // Replaces nodes of `open` by their parts. False if none has any.
  bool split(int backend, std::vector<NodeId>& open, std::vector<NodeId>& were_split) {
    const size_t before = were_split.size();
    std::vector<uint8_t> is_open(draft_.given_count());
    for (const NodeId id : open) {
      is_open[draft_.given(id)] = 1;
      const bool must_wait = split_last_[draft_.given(id)] != 0 && backend != last_;
      if (!must_wait && draft_.split(id)) were_split.push_back(id);
    }
    if (were_split.size() == before) return false;
    draft_.relink();
    open = draft_.left();
    std::erase_if(open, [&](NodeId id) { return is_open[draft_.given(id)] == 0; });
    return true;
  }

  void note_left(int backend, const std::vector<NodeId>& offered, const Reasons* reasons) {
    std::vector<uint8_t> pending(draft_.given_count());
    for (const NodeId id : offered) pending[draft_.given(id)] = 1;
    for (const NodeId id : draft_.left()) {
      const NodeId given = draft_.given(id);
      if (std::exchange(pending[given], 0) == 0) continue;
      if (reasons != nullptr) {
        std::string why = reasons->why_left(draft_.graph(), id, setup_.matchers[backend]->patterns);
        if (id != given) why = formatted("its part {}: {}", draft_.graph().node(id).op, why);
        decline(given, backend, why);
      }
      if (id != given && claims_[given].backend == backend) claims_[given].spent = true;
    }
  }

  void decline(NodeId given, int backend, const std::string& why) {
    if (want_reasons_) declined_[{given, backend}] = why;
    const Claim& claim = claims_[given];
    if (claim.rule == kNone || claim.backend != backend) return;
    broken_rules_[{claim.rule, why}].push_back(given);
  }

  Status report_broken_rules() const {
    std::vector<std::string> lines;
    for (const auto& [key, ids] : broken_rules_) {
      std::vector<const Node*> nodes(ids.size());
      std::ranges::transform(ids, nodes.begin(),
                             [&](NodeId id) { return &draft_.graph().node(id); });
      const PlaceRule& rule = setup_.backends.order.place[key.first];
      lines.push_back(formatted("{}: cannot place {} on {}: {}", rule.source, abridged(nodes),
                                in_quotes(rule.backend.text()), key.second));
    }
    if (lines.empty()) return {};
    return setup_.rule_failed({ErrorCode::Unsupported, join(lines, "\n")});
  }

  Error unplaced() const {
    std::vector<std::pair<const Node*, std::string>> nodes;
    for (const NodeId id : draft_.left()) {
      const NodeId given = draft_.given(id);
      const Node* node = &draft_.graph().node(given);
      if (!nodes.empty() && nodes.back().first == node) continue;
      std::vector<std::string> causes;
      for (int backend = 0; backend < backend_count(); ++backend) {
        const auto found = declined_.find({given, backend});
        if (found == declined_.end()) continue;
        causes.push_back(formatted("{} ({})", id_of(backend), found->second));
      }
      nodes.emplace_back(
          node, causes.empty() ? "no backend is available" : "left by " + join(causes, " and by "));
    }
    return unplaced_error(nodes);
  }

  const PartitionSetup& setup_;
  const PartitionRequest& request_;
  LossWatch losses_;
  Draft draft_;
  // By given node: only the last backend may split it.
  std::vector<uint8_t> split_last_;
  bool want_reasons_;
  int last_ = kNone;
  std::vector<Claim> claims_;
  std::vector<uint8_t> offered_;
  GraphView view_;
  std::map<std::pair<NodeId, int>, std::string> declined_;
  // From a rule and the reason to the nodes.
  std::map<std::pair<int, std::string>, std::vector<NodeId>> broken_rules_;
};

}  // namespace

Status PartitionSetup::rule_failed(const Error& fault) const {
  if (backends.order.exclusive) return fault;
  log.warning_once(fault.message);
  return {};
}

Result<Partition> place_nodes(const PartitionSetup& setup, Graph graph,
                              const PartitionRequest& request, Evaluator& evaluator) {
  return Placement(setup, std::move(graph), request, evaluator).run();
}

Error unplaced_error(std::span<const std::pair<const Node*, std::string>> nodes) {
  if (nodes.size() == 1) {
    return make_error(ErrorCode::Unsupported, "no backend takes {}: {}", nodes[0].first->label(),
                      nodes[0].second);
  }
  std::vector<std::string_view> causes;
  std::unordered_map<std::string_view, std::vector<const Node*>> by_cause;
  for (const auto& [node, why] : nodes) {
    if (by_cause[why].empty()) causes.push_back(why);
    by_cause[why].push_back(node);
  }
  Error error = make_error(ErrorCode::Unsupported, "no backend takes {} nodes:", nodes.size());
  for (const std::string_view why : causes) {
    error.message += formatted("\n  {}: {}", abridged(by_cause[why]), why);
  }
  return error;
}

}  // namespace tenon
