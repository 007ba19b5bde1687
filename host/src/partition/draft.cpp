#include "partition/draft.hpp"

#include <algorithm>
#include <array>

#include "graph/operators.hpp"

namespace tenon {
namespace {

constexpr int kMaxPartDepth = 8;

// Moving data about is not worth a crossing between backends.
bool does_real_work(const Node& node) {
  static constexpr auto kMovers = std::to_array<std::string_view>(
      {"Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice",
       "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
  return std::ranges::none_of(kMovers, [&](std::string_view op) { return node.is(op); });
}

}  // namespace

Draft::Draft(Graph graph, Evaluator& evaluator)
    : graph_(std::move(graph)),
      evaluator_(evaluator),
      given_count_(graph_.nodes.size()),
      slots_(given_count_) {
  for (size_t i = 0; i < given_count_; ++i) slots_[i].given = static_cast<NodeId>(i);
  restart();
}

void Draft::restart() {
  matches_.clear();
  matches_.reserve(given_count_);
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].match = kNone;
    slots_[i].is_split = slots_[i].stays_split;
    if (i < given_count_ && is_control_flow(graph_.nodes[i])) {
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
  for (const NodeId id : match.nodes) slots_[id].match = static_cast<int>(matches_.size());
  matches_.push_back({backend, std::move(match)});
}

bool Draft::split(NodeId id) {
  if (!std::exchange(slots_[id].asked_for_parts, true)) make_parts(id);
  slots_[id].is_split = slots_[id].parts_begin != kNone;
  return slots_[id].is_split;
}

void Draft::make_parts(NodeId id) {
  if (slots_[id].depth == kMaxPartDepth || !has_decomposition(graph_.node(id))) return;
  const Node whole = graph_.node(id);
  const size_t begin = graph_.nodes.size();
  GraphBuilder builder(graph_, evaluator_);
  // A case whose parts are invalid has none: a later backend may still take it whole.
  if (const Result<bool> made = decompose(builder, whole); !made || !*made) {
    graph_.nodes.resize(begin);
    for (const ValueId output : whole.outputs) {
      if (output != kNone) graph_.value(output).constant.reset();
    }
    return;
  }
  slots_.resize(graph_.nodes.size(),
                {.given = slots_[id].given, .parent = id, .depth = slots_[id].depth + 1});
  slots_[id].parts_begin = static_cast<NodeId>(begin);
  slots_[id].parts_end = static_cast<NodeId>(graph_.nodes.size());
  const auto is_folded = [&](ValueId out) { return out != kNone && graph_.value(out).constant; };
  if (std::ranges::none_of(whole.outputs, is_folded)) return;
  for (NodeId at = id; at != kNone; at = slots_[at].parent) slots_[at].stays_split = true;
}

void Draft::append_leaves(NodeId id, std::vector<NodeId>& leaves) const {
  const Slot& slot = slots_[id];
  if (!slot.is_split) return leaves.push_back(id);
  for (NodeId part = slot.parts_begin; part < slot.parts_end; ++part) append_leaves(part, leaves);
}

// A match that reaches beyond one node's parts is a fusion, and counts as real work.
bool Draft::is_worth_keeping(const Match& match) const {
  return std::ranges::any_of(match.nodes, [&](NodeId id) {
    return does_real_work(graph_.node(id)) || slots_[id].parent != slots_[match.nodes[0]].parent;
  });
}

void Draft::settle(NodeId id) {
  if (slots_[id].stays_split) return;
  std::vector<NodeId> parts;
  append_leaves(id, parts);
  const size_t left_over = std::erase_if(parts, [&](NodeId part) { return !is_taken(part); });
  const auto is_kept = [&](NodeId part) {
    return is_worth_keeping(matches_[slots_[part].match].match);
  };
  if (left_over > 0 && std::ranges::none_of(parts, is_kept)) rejoin(id);
}

void Draft::rejoin(NodeId id) {
  slots_[id].match = kNone;
  slots_[id].is_split = false;
  for (NodeId part = slots_[id].parts_begin; part < slots_[id].parts_end; ++part) rejoin(part);
}

void Draft::relink() {
  links_.order.clear();
  for (size_t i = 0; i < given_count_; ++i) append_leaves(static_cast<NodeId>(i), links_.order);
  links_.index(graph_);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].is_split) count_dropped_inputs(static_cast<NodeId>(i));
  }
}

// The node may become whole again, so what only the whole reads must not be hidden in a match.
void Draft::count_dropped_inputs(NodeId id) {
  const auto begin = graph_.nodes.begin() + slots_[id].parts_begin;
  const auto end = graph_.nodes.begin() + slots_[id].parts_end;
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
    partition.given_node.push_back(slots_[id].given);
    PlacedMatch& placed = matches_[slots_[id].match];
    if (placed.match.nodes.back() != id) continue;
    for (NodeId& node : placed.match.nodes) node = links_.position[node];
    for (Capture& capture : placed.match.captures) {
      if (capture.node != kNone) capture.node = links_.position[capture.node];
    }
    ordered.push_back(std::move(placed));
  }
  graph_.nodes = std::move(nodes);
  partition.regions = form_regions(graph_, std::move(ordered));
  partition.graph = std::move(graph_);
  return partition;
}

}  // namespace tenon
