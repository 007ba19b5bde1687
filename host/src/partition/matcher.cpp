#include "partition/matcher.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "partition/near_miss.hpp"

namespace tenon {
namespace {

// What one of a pattern's names stands for.
struct Binding {
  ValueId value = kNone;
  NodeId node = kNone;
  // False for the name of an optional node that is absent.
  bool captured = false;
};

// An occurrence that the backend has not seen yet. Its nodes and bindings lie in shared pools.
struct Occurrence {
  int64_t priority;
  size_t size;
  size_t pattern;
  size_t first_node;
  size_t first_binding;
};

class OccurrenceFinder {
 public:
  OccurrenceFinder(const Graph& graph, const Links& links, const PatternSet& patterns,
                   const std::vector<uint8_t>& offered, Reasons* reasons)
      : graph_(graph), links_(links), patterns_(patterns), offered_(offered), reasons_(reasons) {
    if (reasons != nullptr) misses_.emplace(graph, links, patterns);
  }

  /// Set if reasons are wanted.
  const NearMisses& misses() const { return *misses_; }

  // Best first. Ties go to the earlier root, then to the earlier pattern.
  std::vector<Occurrence> find_all() {
    for (const NodeId root : links_.order) {
      if (offered_[root] == 0) continue;
      for (const size_t index : patterns_.rooted_at(graph_.node(root).op)) {
        index_ = index;
        pattern_ = &patterns_.patterns()[index];
        bindings_.assign(pattern_->names.size(), {});
        meet({.term = 0, .value = graph_.node(root).output(0), .node = root, .reader = kNone});
      }
    }
    std::ranges::stable_sort(found_, [](const Occurrence& a, const Occurrence& b) {
      return std::tie(a.priority, a.size) > std::tie(b.priority, b.size);
    });
    return std::move(found_);
  }

  std::span<const NodeId> nodes_of(const Occurrence& found) const {
    return std::span(node_pool_).subspan(found.first_node, found.size);
  }

  Match match_of(const Occurrence& found) const {
    const Pattern& pattern = patterns_.patterns()[found.pattern];
    const auto nodes = nodes_of(found);
    Match match = {pattern.spec.name, found.pattern, {nodes.begin(), nodes.end()}};
    std::ranges::sort(match.nodes, {}, [&](NodeId id) { return links_.position[id]; });
    match.captures.reserve(pattern.names.size());
    for (size_t i = 0; i < pattern.names.size(); ++i) {
      const Binding& bound = binding_pool_[found.first_binding + i];
      if (bound.captured) match.captures.push_back({pattern.names[i], bound.node, bound.value});
    }
    return match;
  }

 private:
  // A term that must match `value`, which `reader` reads and which is the first output of `node`.
  struct Goal {
    int term;
    ValueId value;
    NodeId node;
    NodeId reader;
  };

  // Backtracks over the goals. Each step leaves the state as it found it.
  void solve() {
    if (goals_.empty()) return finish();
    const Goal goal = goals_.back();
    goals_.pop_back();
    meet(goal);
    goals_.push_back(goal);
  }

  void meet(const Goal& goal) {
    const Term& term = pattern_->terms[goal.term];
    if (term.name == kNone) return meet_term(term, goal);
    const Binding before = bindings_[term.name];
    if (before.value != kNone && before.value != goal.value) {
      if (misses_) note_miss(misses_->two_values(index_, term, before.value, goal.value));
      return;
    }
    bindings_[term.name].value = goal.value;
    meet_term(term, goal);
    bindings_[term.name] = before;
  }

  void meet_term(const Term& term, const Goal& goal) {
    if (!term.is_node()) return meet_operand(term, goal);
    meet_node(term, goal);
    if (term.optional) meet({term.inputs[0], goal.value, goal.node, goal.reader});
  }

  void meet_operand(const Term& term, const Goal& goal) {
    if (goal.reader == kNone) return;  // every node of the pattern is absent
    if (goal.value == kNone) {
      if (term.optional) return solve();
      if (misses_) note_miss(misses_->missing_operand(index_, term, goal.reader));
      return;
    }
    if (term.constant && !graph_.value(goal.value).constant) {
      if (!misses_) return;
      // It is the reason only if the rest fits.
      const ValueId before = std::exchange(not_constant_, goal.value);
      solve();
      not_constant_ = before;
      return;
    }
    if (term.name == kNone) return solve();
    bindings_[term.name].captured = true;
    named_reads_.push_back(term.name);
    solve();
    named_reads_.pop_back();
  }

  void meet_node(const Term& term, const Goal& goal) {
    if (goal.node == kNone || offered_[goal.node] == 0 || !term.fits(graph_.node(goal.node))) {
      if (misses_ && !term.optional && goal.reader != kNone) note_wrong_node(term, goal);
      return;
    }
    const Node& node = graph_.node(goal.node);
    if (std::ranges::count(nodes_, goal.node) > 0) return;
    if (term.commutative && node.inputs.size() != 2) return;
    Binding unnamed;
    Binding& bound = term.name == kNone ? unnamed : bindings_[term.name];
    const Binding before = std::exchange(bound, {goal.value, goal.node, true});
    nodes_.push_back(goal.node);
    readers_.push_back(goal.reader);
    meet_inputs(term, goal.node, false);
    if (term.commutative && node.inputs[0] != node.inputs[1]) meet_inputs(term, goal.node, true);
    readers_.pop_back();
    nodes_.pop_back();
    bound = before;
  }

  void meet_inputs(const Term& term, NodeId id, bool swapped) {
    for (size_t i = term.inputs.size(); i-- > 0;) {
      const ValueId value = graph_.node(id).input(swapped ? 1 - i : i);
      const NodeId maker = value == kNone ? kNone : links_.producer[value];
      const bool is_first = maker != kNone && graph_.node(maker).output(0) == value;
      goals_.push_back({term.inputs[i], value, is_first ? maker : kNone, id});
    }
    solve();
    goals_.resize(goals_.size() - term.inputs.size());
  }

  void finish() {
    if (not_constant_ != kNone) {
      return note_all(Reasons::Rank::Operand,
                      formatted("{} needs {} to be a constant", patterns_.full_name(index_),
                                in_quotes(graph_.value(not_constant_).name)));
    }
    if (!has_allowed_type() || !keeps_inner_values()) return;
    found_.push_back(
        {pattern_->spec.priority, nodes_.size(), index_, node_pool_.size(), binding_pool_.size()});
    node_pool_.insert(node_pool_.end(), nodes_.begin(), nodes_.end());
    binding_pool_.insert(binding_pool_.end(), bindings_.begin(), bindings_.end());
  }

  bool has_allowed_type() {
    const std::vector<DType>& allowed = pattern_->spec.dtypes;
    if (allowed.empty()) return true;
    size_t innermost = 0;
    while (innermost + 1 < nodes_.size() && readers_[innermost + 1] == nodes_[innermost]) {
      ++innermost;
    }
    const Node& node = graph_.node(nodes_[innermost]);
    const ValueId typed = node.input(0) != kNone ? node.input(0) : node.output(0);
    const DType dtype = typed == kNone ? DType::Undefined : graph_.value(typed).dtype;
    if (std::ranges::count(allowed, dtype) > 0) return true;
    if (reasons_ == nullptr) return false;
    std::vector<std::string> names;
    names.reserve(allowed.size());
    for (const DType each : allowed) names.emplace_back(dtype_name(each));
    note_all(Reasons::Rank::Type, formatted("{} takes {}, not {}", patterns_.full_name(index_),
                                            join(names), dtype_name(dtype)));
    return false;
  }

  // Every use of an inner value must be one that the pattern spells out: a backend expects any
  // other operand to come from outside.
  bool keeps_inner_values() {
    for (size_t i = 1; i < nodes_.size(); ++i) {
      const auto reads_it = [&](int name) { return bindings_[name].node == nodes_[i]; };
      auto spelled_out = 1 + std::ranges::count_if(named_reads_, reads_it);
      for (const ValueId id : graph_.node(nodes_[i]).outputs) {
        const auto expected = std::exchange(spelled_out, 0);
        if (id == kNone || (links_.uses[id] == expected && graph_.value(id).is_static())) continue;
        if (misses_) note_all(Reasons::Rank::Fusion, misses_->hidden_value(index_, id, nodes_));
        return false;
      }
    }
    return true;
  }

  void note_all(Reasons::Rank rank, const std::string& text) {
    for (const NodeId id : nodes_) reasons_->note(id, rank, text);
  }

  // `near` is a node that fits the pattern too, though not in its place.
  void note_miss(const std::string& text, NodeId near = kNone) {
    const size_t fitted = nodes_.size() + (near == kNone ? 0 : 1);
    for (const NodeId id : nodes_) reasons_->note_miss(id, fitted, text);
    if (near != kNone) reasons_->note_miss(near, fitted, text);
  }

  void note_wrong_node(const Term& term, const Goal& goal) {
    if (goal.node != kNone && term.fits(graph_.node(goal.node))) {
      return note_miss(misses_->taken_elsewhere(index_, goal.node), goal.node);
    }
    const NearMisses::Miss miss = misses_->wrong_source(index_, term, goal.value, goal.reader);
    note_miss(miss.text, miss.beyond);
  }

  const Graph& graph_;
  const Links& links_;
  const PatternSet& patterns_;
  const std::vector<uint8_t>& offered_;
  Reasons* reasons_;
  std::optional<NearMisses> misses_;

  size_t index_ = 0;
  const Pattern* pattern_ = nullptr;
  std::vector<Goal> goals_;
  std::vector<NodeId> nodes_;  // outermost first
  std::vector<NodeId> readers_;
  std::vector<Binding> bindings_;
  std::vector<int> named_reads_;
  ValueId not_constant_ = kNone;

  std::vector<Occurrence> found_;
  std::vector<NodeId> node_pool_;
  std::vector<Binding> binding_pool_;
};

// What is read outside the matches, or nowhere.
std::vector<ValueId> outputs_of_matches(const Graph& graph, const Links& links,
                                        std::span<const Match> matches) {
  std::vector<int32_t> reads(graph.values.size());
  for (const Match& match : matches) {
    for (const NodeId id : match.nodes) {
      for (const ValueId input : graph.node(id).inputs) {
        if (input != kNone) ++reads[input];
      }
    }
  }
  std::vector<ValueId> outputs;
  for (const Match& match : matches) {
    for (const ValueId id : graph.node(match.nodes.back()).outputs) {
      if (id != kNone && (reads[id] == 0 || reads[id] < links.uses[id])) outputs.push_back(id);
    }
  }
  return outputs;
}

// One backend's answers to the occurrences of its patterns.
class MatchTaker {
 public:
  MatchTaker(const Graph& graph, const Links& links, const BackendMatcher& matcher,
             std::vector<uint8_t>& offered, GraphView& view, Reasons* reasons,
             const std::function<bool()>& may_ask)
      : graph_(graph),
        links_(links),
        matcher_(matcher),
        backend_(*matcher.instance),
        offered_(offered),
        view_(view),
        reasons_(reasons),
        may_ask_(may_ask),
        finder_(graph, links, matcher.patterns, offered, reasons) {}

  std::vector<Match> run() && {
    std::vector<Occurrence> untried = finder_.find_all();
    if (backend_.traits().chooses) {
      while (!untried.empty()) choose_among(untried);
    } else {
      for (const Occurrence& found : untried) check(found);
    }
    for (size_t i = 0; reasons_ != nullptr && i < links_.order.size(); ++i) {
      const NodeId id = links_.order[i];
      if (offered_[id] != 0 && reasons_->rank(id) == Reasons::Rank::None) {
        finder_.misses().explain_from_below(id, *reasons_);
      }
    }
    return std::move(taken_);
  }

 private:
  bool is_lost() const { return may_ask_ && !may_ask_(); }

  bool is_offered(const Occurrence& found) const {
    const std::span<const NodeId> nodes = finder_.nodes_of(found);
    const auto gone = std::ranges::find_if(nodes, [&](NodeId id) { return offered_[id] == 0; });
    if (gone == nodes.end()) return true;
    for (const NodeId id : nodes) {
      if (reasons_ == nullptr || offered_[id] == 0) continue;
      reasons_->note_miss(id, nodes.size(), finder_.misses().taken_elsewhere(found.pattern, *gone));
    }
    return false;
  }

  void settle(Match match, const Refusal& refusal) {
    if (!refusal) {
      for (const NodeId id : match.nodes) offered_[id] = 0;
      taken_.push_back(std::move(match));
    } else if (reasons_ != nullptr) {
      const std::string text = matcher_.patterns.full_name(match.pattern_index) + ": " + *refusal;
      for (const NodeId id : match.nodes) reasons_->note(id, Reasons::Rank::Check, text);
    }
  }

  void check(const Occurrence& found) {
    if (!is_offered(found)) return;
    Match match = finder_.match_of(found);
    view_.assign(graph_, match);
    const Refusal refusal =
        is_lost() ? backend_.why_unusable() : backend_.check(view_.raw(), *matcher_.options);
    settle(std::move(match), refusal);
  }

  // Shows the best occurrences that do not overlap. Leaves in `untried` those that had to wait.
  void choose_among(std::vector<Occurrence>& untried) {
    std::vector<uint8_t> is_shown(offered_.size());
    std::vector<Match> shown;
    for (const Occurrence& found : std::exchange(untried, {})) {
      if (!is_offered(found)) continue;
      if (std::ranges::any_of(finder_.nodes_of(found), [&](NodeId id) { return is_shown[id]; })) {
        untried.push_back(found);
        continue;
      }
      Match match = finder_.match_of(found);
      view_.assign(graph_, match);
      if (const Refusal refusal = unknown_kind_in(view_.raw(), backend_.traits().takes_strings)) {
        settle(std::move(match), refusal);
        continue;
      }
      for (const NodeId id : match.nodes) is_shown[id] = 1;
      shown.push_back(std::move(match));
    }
    if (shown.empty()) return;
    std::ranges::sort(shown, {},
                      [&](const Match& one) { return links_.position[one.nodes.back()]; });
    view_.assign(graph_, shown, outputs_of_matches(graph_, links_, shown));
    const std::vector<Refusal> refusals =
        is_lost() ? std::vector<Refusal>(shown.size(), backend_.why_unusable())
                  : backend_.choose(view_.raw(), *matcher_.options);
    for (size_t i = 0; i < shown.size(); ++i) settle(std::move(shown[i]), refusals[i]);
  }

  const Graph& graph_;
  const Links& links_;
  const BackendMatcher& matcher_;
  Backend& backend_;
  std::vector<uint8_t>& offered_;
  GraphView& view_;
  Reasons* reasons_;
  const std::function<bool()>& may_ask_;
  OccurrenceFinder finder_;
  std::vector<Match> taken_;
};

}  // namespace

void Links::index(const Graph& graph) {
  position.assign(graph.nodes.size(), kNone);
  producer.assign(graph.values.size(), kNone);
  uses.assign(graph.values.size(), 0);
  int32_t next = 0;
  for (const NodeId id : order) {
    position[id] = next++;
    for (const ValueId input : graph.node(id).inputs) {
      if (input != kNone) ++uses[input];
    }
    for (const ValueId output : graph.node(id).outputs) {
      if (output != kNone) producer[output] = id;
    }
  }
  for (const ValueId output : graph.outputs) ++uses[output];
}

void Reasons::note(NodeId node, Rank rank, const std::string& text) {
  Note& held = notes_[node];
  if (rank >= held.rank) held = {rank, 0, text};
}

void Reasons::note_miss(NodeId node, size_t fitted, const std::string& text) {
  Note& held = notes_[node];
  if (held.rank <= Rank::Form && fitted > held.fitted) held = {Rank::Form, fitted, text};
}

bool Reasons::share(NodeId from, NodeId to) {
  if (!notes_.contains(from)) return false;
  const Note shared = notes_.at(from);
  if (shared.rank == Rank::Form) note_miss(to, shared.fitted, shared.text);
  if (shared.rank > Rank::Form) note(to, shared.rank, shared.text);
  return true;
}

std::string Reasons::why_left(const Graph& graph, NodeId node, const PatternSet& patterns) const {
  if (const auto found = notes_.find(node); found != notes_.end()) return found->second.text;
  const Node& left = graph.node(node);
  std::vector<std::string> names;
  for (const size_t index : patterns.mentioning(left)) names.push_back(patterns.full_name(index));
  if (!names.empty()) return "it and its neighbours do not fit " + join(names, " or ");
  if (left.domain.empty() && left.version <= kOpset) return "no pattern for " + printable(left.op);
  return formatted("no pattern for {}{}{}@{}", printable(left.domain),
                   left.domain.empty() ? "" : "::", printable(left.op), left.version);
}

std::vector<Match> take_matches(const Graph& graph, const Links& links,
                                const BackendMatcher& matcher, std::vector<uint8_t>& offered,
                                GraphView& view, Reasons* reasons,
                                const std::function<bool()>& may_ask) {
  return MatchTaker(graph, links, matcher, offered, view, reasons, may_ask).run();
}

std::optional<Match> match_only_node(const Graph& alone, const BackendMatcher& matcher) {
  Links links;
  links.order = {0};
  links.index(alone);
  std::vector<uint8_t> offered = {1};
  GraphView view;
  std::vector<Match> taken = take_matches(alone, links, matcher, offered, view, nullptr);
  if (taken.empty()) return std::nullopt;
  return std::move(taken[0]);
}

}  // namespace tenon
