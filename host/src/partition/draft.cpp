#include "partition/draft.hpp"

#include <algorithm>

#include "graph/operators.hpp"
#include "graph/shape_recorder.hpp"

namespace tenon {
namespace {

constexpr int kMaxPartDepth = 8;

}  // namespace

Draft::Draft(Graph graph, Evaluator& evaluator, ShapeRecorder* recorder)
    : graph_(std::move(graph)),
      evaluator_(evaluator),
      recorder_(recorder),
      given_count_(graph_.nodes.size()),
      states_(given_count_) {
  for (size_t i = 0; i < given_count_; ++i) states_[i].given = static_cast<NodeId>(i);
  restart();
}

void Draft::restart() {
  matches_.clear();
  matches_.reserve(given_count_);
  for (size_t i = 0; i < states_.size(); ++i) {
    states_[i].match = kNone;
    states_[i].is_split = states_[i].stays_split;
    if (i < given_count_ && is_host_step(graph_.nodes[i])) {
      take(kHostRuns, {.pattern = graph_.nodes[i].op, .nodes = {static_cast<NodeId>(i)}});
    }
  }
  relink();
}

std::vector<NodeId> Draft::left() const {
  std::vector<NodeId> nodes = links_.order;
  std::erase_if(nodes, [&](NodeId id) { return is_taken(id); });
  return nodes;
}

void Draft::take(int backend, Match match) {
  for (const NodeId id : match.nodes) states_[id].match = static_cast<int>(matches_.size());
  matches_.push_back({backend, std::move(match)});
}

bool Draft::split(NodeId id) {
  if (!std::exchange(states_[id].asked_for_parts, true)) make_parts(id);
  states_[id].is_split = states_[id].parts_begin != kNone;
  return states_[id].is_split;
}

bool Draft::add_parts(const Node& whole) try {
  GraphBuilder builder(graph_, evaluator_);
  return recorder_ != nullptr ? recorder_->add_parts(builder, whole) : decompose(builder, whole);
} catch (const Exception&) {
  return false;  // its parts are invalid, but a later backend may still take it whole
}

void Draft::make_parts(NodeId id) {
  if (states_[id].depth == kMaxPartDepth || !has_decomposition(graph_.node(id))) return;
  const Node whole = graph_.node(id);
  const size_t begin = graph_.nodes.size();
  if (!add_parts(whole)) {
    graph_.nodes.resize(begin);
    for (const ValueId output : whole.outputs) {
      if (output != kNone) graph_.value(output).constant.reset();
    }
    return;
  }
  states_.resize(graph_.nodes.size(),
                 {.given = states_[id].given, .parent = id, .depth = states_[id].depth + 1});
  states_[id].parts_begin = static_cast<NodeId>(begin);
  states_[id].parts_end = static_cast<NodeId>(graph_.nodes.size());
  const auto is_folded = [&](ValueId out) { return out != kNone && graph_.value(out).constant; };
  if (std::ranges::none_of(whole.outputs, is_folded)) return;
  for (NodeId at = id; at != kNone; at = states_[at].parent) states_[at].stays_split = true;
}

void Draft::append_leaves(NodeId id, std::vector<NodeId>& leaves) const {
  const NodeState& state = states_[id];
  if (!state.is_split) return leaves.push_back(id);
  for (NodeId part = state.parts_begin; part < state.parts_end; ++part) append_leaves(part, leaves);
}

// Moving data about is not worth a crossing between backends. A match that reaches beyond one
// node's parts is a fusion, and counts as real work.
bool Draft::is_worth_keeping(const Match& match) const {
  return std::ranges::any_of(match.nodes, [&](NodeId id) {
    return !only_moves_data(graph_.node(id)) ||
           states_[id].parent != states_[match.nodes[0]].parent;
  });
}

void Draft::settle(NodeId id) {
  if (states_[id].stays_split) return;
  std::vector<NodeId> parts;
  append_leaves(id, parts);
  const size_t left_over = std::erase_if(parts, [&](NodeId part) { return !is_taken(part); });
  const auto is_kept = [&](NodeId part) {
    return is_worth_keeping(matches_[states_[part].match].match);
  };
  if (left_over == 0) return;
  if (needs_all_parts(graph_.node(id)) || std::ranges::none_of(parts, is_kept)) rejoin(id);
}

void Draft::rejoin(NodeId id) {
  states_[id].match = kNone;
  states_[id].is_split = false;
  for (NodeId part = states_[id].parts_begin; part < states_[id].parts_end; ++part) rejoin(part);
}

void Draft::relink() {
  links_.order.clear();
  for (size_t i = 0; i < given_count_; ++i) append_leaves(static_cast<NodeId>(i), links_.order);
  links_.index(graph_);
  for (size_t i = 0; i < states_.size(); ++i) {
    if (states_[i].is_split) count_dropped_inputs(static_cast<NodeId>(i));
  }
}

// The node may become whole again, so what only the whole reads must not be hidden in a match.
void Draft::count_dropped_inputs(NodeId id) {
  const auto begin = graph_.nodes.begin() + states_[id].parts_begin;
  const auto end = graph_.nodes.begin() + states_[id].parts_end;
  for (const ValueId input : graph_.node(id).inputs) {
    const auto reads = [&](const Node& part) { return std::ranges::count(part.inputs, input) > 0; };
    if (input != kNone && std::none_of(begin, end, reads)) ++links_.uses[input];
  }
}

Partition Draft::finish() && {
  Partition partition;
  std::vector<PlacedMatch> ordered;
  ordered.reserve(matches_.size());
  std::vector<Node> nodes;
  nodes.reserve(links_.order.size());
  for (const NodeId id : links_.order) {
    nodes.push_back(std::move(graph_.node(id)));
    partition.given_node.push_back(states_[id].given);
    PlacedMatch& placed = matches_[states_[id].match];
    if (placed.match.nodes.back() != id) continue;
    placed.match.renumber(links_.position);
    ordered.push_back(std::move(placed));
  }
  graph_.nodes = std::move(nodes);
  partition.regions = form_regions(graph_, std::move(ordered));
  partition.graph = std::move(graph_);
  return partition;
}

}  // namespace tenon
