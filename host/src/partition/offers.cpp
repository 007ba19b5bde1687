#include "partition/offers.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.hpp"
#include "partition/draft.hpp"
#include "partition/unplaced.hpp"

namespace tenon {
namespace {

class Offers {
 public:
  Offers(const PartitionSetup& setup, Graph graph, const PartitionRequest& request,
         Evaluator& evaluator)
      : setup_(setup),
        request_(request),
        losses_(setup.backends),
        draft_(std::move(graph), evaluator, request.recorder),
        split_last_(draft_.given_count()),
        want_reasons_(request.want_reasons) {
    for (int i = 0; i < backend_count(); ++i) {
      if (setup.matchers[i] && !setup.backends.list[i].placed_only) last_ = i;
    }
  }

  Partition run() && {
    attempt();
    if (const std::vector<NodeId> left = draft_.left(); !left.empty()) {
      // A backend may have split a node into parts that nobody takes, which a later one takes
      // whole. If not, the error needs the reasons.
      for (const NodeId id : left) split_last_[draft_.given(id)] = 1;
      want_reasons_ = true;
      draft_.restart();
      attempt();
      if (!draft_.left().empty()) throw Exception(unplaced());
    }
    setup_.rules.report(broken_rules_, draft_.graph());
    Partition partition = std::move(draft_).finish();
    partition.holds_at_any_shape = holds_at_any_shape_;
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

  // The second round is for what a backend declined of its claims, and for the last backend's
  // leftover parts.
  void attempt() {
    declined_.clear();
    broken_rules_.clear();
    find_claims();
    for (int round = 0; round < 2; ++round) {
      for (int backend = 0; backend < backend_count(); ++backend) offer_to(backend);
      claims_.assign(draft_.given_count(), {});
    }
  }

  void find_claims() {
    claims_.assign(draft_.given_count(), {});
    for (size_t i = 0; i < claims_.size(); ++i) {
      Claim& claim = claims_[i];
      if (!request_.stored.empty()) {
        if (i < request_.stored.size()) claim.backend = request_.stored[i];
        continue;
      }
      claim.rule = setup_.rules.rule_for(draft_.graph().nodes[i]);
      if (claim.rule != kNone) claim.backend = setup_.rules.backend_of(claim.rule);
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
    return formatted("the rule at {} places it on {}", setup_.rules.source_of(claim.rule),
                     id_of(claim.backend));
  }

  // Leaves in `open` what was not taken.
  void match(int backend, std::vector<NodeId>& open, Reasons* reasons) {
    offered_.assign(draft_.graph().nodes.size(), 0);
    for (const NodeId id : open) offered_[id] = 1;
    const auto may_ask = [&] {
      const BackendTraits& traits = setup_.matchers[backend]->instance->traits();
      holds_at_any_shape_ = holds_at_any_shape_ && traits.check_ignores_shapes;
      return !losses_.lost(backend);
    };
    for (Match& taken : take_matches(draft_.graph(), draft_.links(), *setup_.matchers[backend],
                                     offered_, view_, reasons, may_ask)) {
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
  PlaceRules::Broken broken_rules_;
  bool holds_at_any_shape_ = true;
};

}  // namespace

Partition offer_nodes(const PartitionSetup& setup, Graph graph, const PartitionRequest& request,
                      Evaluator& evaluator) {
  return Offers(setup, std::move(graph), request, evaluator).run();
}

}  // namespace tenon
