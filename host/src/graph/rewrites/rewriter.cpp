#include "graph/rewrites/rewriter.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"

namespace tenon::rewrites {
namespace {

Digest digest_of_work(const Graph& graph, const Node& node) {
  Hasher hasher;
  node.hash_operator(hasher);
  hasher.add(node.inputs.size());
  for (const ValueId id : node.inputs) {
    const bool is_constant = id != kNone && graph.value(id).constant;
    hasher.add(is_constant)
        .add(is_constant ? graph.value(id).constant->id : static_cast<uint64_t>(id));
    if (is_constant) hasher.add(graph.value(id).per_shape);
  }
  for (const ValueId id : node.outputs) hasher.add(id == kNone);
  return hasher.digest();
}

}  // namespace

void Rewriter::run(Graph& graph, Evaluator& evaluator, const PassSettings& settings) {
  Rewriter rewriter(graph, evaluator, settings);
  RuleLog log;
  if (settings.recorder != nullptr) rewriter.log_ = &log;
  for (Node& node : std::exchange(graph.nodes, {})) {
    rewriter.visit(std::move(node), false);
    rewriter.release_unread_constants();
  }
  rewriter.finish();
}

Rewriter::Rewriter(Graph& graph, Evaluator& evaluator, const PassSettings& settings)
    : graph_(graph), builder_(graph, evaluator), settings_(settings) {
  track_new_values();
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone) ++readers_[id];
    }
  }
  for (const ValueId id : graph.outputs) ++readers_[id];
}

ConstantPtr Rewriter::constant(ValueId id) const {
  return id == kNone ? nullptr : value(id).constant;
}

std::optional<Shape> Rewriter::shape(ValueId id) const {
  const Value& held = value(id);
  return (settings_.has_shapes || held.constant) && held.is_static() ? held.shape : std::nullopt;
}

bool Rewriter::is_inferred(const Node& node) const {
  const auto is_known = [&](ValueId id) { return id == kNone || value(id).is_static(); };
  return settings_.has_shapes && std::ranges::all_of(node.inputs, is_known) &&
         std::ranges::all_of(node.outputs, is_known);
}

const Node* Rewriter::producer(ValueId id) const {
  if (id == kNone) return nullptr;
  if (producers_[id] == kNone) {
    const auto found =
        std::ranges::find(looked_at_, id, [](const Node& node) { return node.outputs[0]; });
    return found == looked_at_.end() ? nullptr : &*found;
  }
  if (log_ != nullptr && producers_[id] < log_->first_new_node)
    log_->seen.push_back(producers_[id]);
  const Node& node = nodes_[producers_[id]];
  return node.outputs[0] == id ? &node : nullptr;
}

const Node* Rewriter::producer(ValueId id, std::string_view op) const {
  const Node* node = producer(id);
  return node != nullptr && node->is(op) ? node : nullptr;
}

void Rewriter::track_new_values() {
  producers_.resize(graph_.values.size(), kNone);
  aliases_.resize(graph_.values.size(), kNone);
  readers_.resize(graph_.values.size());
}

ValueId Rewriter::add_value() {
  const ValueId id = graph_.add_value({});
  track_new_values();
  return id;
}

ValueId Rewriter::add_constant(ConstantPtr constant, bool per_shape) {
  const ValueId id = add_value();
  graph_.value(id).set_constant(std::move(constant));
  graph_.value(id).per_shape = per_shape;
  return id;
}

ValueId Rewriter::introduce(Node node) {
  normalise(node);
  for (const ValueId id : node.inputs) count_readers(id, 1);
  const ValueId output = node.outputs[0];
  if (settings_.has_shapes) infer(graph_, node);
  if (log_ != nullptr) log_->note_node(node);
  visit(std::move(node), true);
  return aliases_[output] == kNone ? output : aliases_[output];
}

ValueId Rewriter::emit(const Node& origin, std::string op, std::vector<ValueId> inputs,
                       std::vector<Attribute> attributes) {
  const ValueId output = add_value();
  return introduce({.name = origin.name + "/" + op,
                    .op = std::move(op),
                    .inputs = std::move(inputs),
                    .outputs = {output},
                    .attributes = std::move(attributes),
                    .origins = origin.origins});
}

void Rewriter::replace(const Node& node, std::string op, std::vector<ValueId> inputs,
                       std::vector<Attribute> attributes, const Nodes& absorbed) {
  const ValueId result = introduce({.name = node.name,
                                    .op = std::move(op),
                                    .inputs = std::move(inputs),
                                    .outputs = {node.outputs[0]},
                                    .attributes = std::move(attributes),
                                    .origins = node.origins});
  absorb(result, absorbed);
}

void Rewriter::forward(const Node& node, ValueId same) {
  if (log_ != nullptr) log_->note_forward(node.outputs[0], same);
  alias(node.outputs[0], same);
}

void Rewriter::absorb(ValueId heir, const Nodes& absorbed, std::span<const int32_t> origins) {
  const NodeId id = producers_[heir];
  if (id == kNone) return;
  for (const Node* node : absorbed) heirs_[node] = id;
  nodes_[id].origins.insert(nodes_[id].origins.end(), origins.begin(), origins.end());
}

void Rewriter::alias(ValueId from, ValueId to) {
  if (from == kNone) return;
  aliases_[from] = to;
  count_readers(to, readers_[from]);
  count_readers(from, -readers_[from]);
}

void Rewriter::count_readers(ValueId id, int32_t change) {
  if (id == kNone) return;
  if (log_ != nullptr) log_->reader_counts.emplace_back(id, readers_[id]);
  readers_[id] += change;
}

void Rewriter::stop_reading(const Node& node) {
  for (const ValueId id : node.inputs) {
    count_readers(id, -1);
    if (id != kNone && readers_[id] == 0) maybe_unread_.push_back(id);
  }
}

// A chain of folds holds two of its steps at a time, not all of them.
void Rewriter::release_unread_constants() {
  for (const ValueId id : maybe_unread_) {
    if (readers_[id] == 0) graph_.value(id).constant.reset();
  }
  maybe_unread_.clear();
}

void Rewriter::visit(Node node, bool is_emitted) {
  for (ValueId& id : node.inputs) {
    if (id != kNone && aliases_[id] != kNone) id = aliases_[id];
  }
  const bool records = settings_.recorder != nullptr && !is_emitted;
  const auto applies = [&](Rule rule) {
    return records ? apply_recorded(rule, node) : rule(*this, node);
  };
  if ((node.domain.empty() && node.output(0) != kNone &&
       std::ranges::any_of(settings_.rules, applies)) ||
      ((settings_.folds || is_emitted) && (reuse_earlier(node) || fold(node)))) {
    stop_reading(node);
  } else {
    append(std::move(node));
  }
}

bool Rewriter::reuse_earlier(const Node& node) {
  if (!is_deterministic(node)) return false;
  std::vector<ValueId>& earlier = computed_[digest_of_work(graph_, node)];
  const auto is_at_hand = [&](ValueId id) {
    return id == kNone || producers_[id] != kNone || value(id).constant;
  };
  if (earlier.empty() || !std::ranges::all_of(earlier, is_at_hand)) {
    earlier = node.outputs;
    return false;
  }
  for (size_t i = 0; i < earlier.size(); ++i) {
    if (log_ != nullptr) log_->reused.push_back({node.outputs[i], earlier[i]});
    alias(node.outputs[i], earlier[i]);
  }
  if (earlier[0] != kNone) absorb(earlier[0], {}, node.origins);
  return true;
}

bool Rewriter::fold(const Node& node) {
  const auto is_constant = [&](ValueId id) { return id == kNone || value(id).constant; };
  if (!std::ranges::all_of(node.inputs, is_constant) || !is_deterministic(node)) return false;
  const Status status = attempt([&] { builder_.add(node); });
  track_new_values();
  std::vector<Node> left = std::exchange(graph_.nodes, {});
  if (!status && settings_.forgives) {
    for (const ValueId id : node.outputs) {
      if (id != kNone) graph_.value(id).constant.reset();
    }
    return false;
  }
  status.get();
  // What was too large to fold, or had no kernel.
  for (Node& kept : left) {
    for (const ValueId id : kept.inputs) count_readers(id, 1);
    append(std::move(kept));
  }
  return true;
}

void Rewriter::append(Node node) {
  for (const ValueId id : node.outputs) {
    if (id != kNone) producers_[id] = static_cast<NodeId>(nodes_.size());
  }
  nodes_.push_back(std::move(node));
}

void Rewriter::finish() {
  std::vector<bool> is_live(nodes_.size());
  const auto need = [&](ValueId id) {
    if (id != kNone && producers_[id] != kNone) is_live[producers_[id]] = true;
  };
  for (ValueId& id : graph_.outputs) {
    if (aliases_[id] != kNone) id = aliases_[id];
    need(id);
  }
  for (size_t id = nodes_.size(); id-- > 0;) {
    if (is_live[id]) std::ranges::for_each(nodes_[id].inputs, need);
  }

  // Backwards, so that an heir which has died itself already knows its own.
  std::vector<NodeId> survivors(nodes_.size(), kNone);
  for (size_t id = nodes_.size(); id-- > 0;) {
    const auto heir = is_live[id] ? heirs_.end() : heirs_.find(&nodes_[id]);
    if (heir == heirs_.end()) continue;
    survivors[id] = is_live[heir->second] ? heir->second : survivors[heir->second];
    if (survivors[id] == kNone) continue;
    std::ranges::copy(nodes_[id].origins, std::back_inserter(nodes_[survivors[id]].origins));
  }

  graph_.nodes.reserve(nodes_.size());
  for (size_t id = 0; id < nodes_.size(); ++id) {
    if (!is_live[id]) continue;
    std::vector<int32_t>& origins = nodes_[id].origins;
    std::ranges::sort(origins);
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    graph_.nodes.push_back(std::move(nodes_[id]));
  }
  graph_.remove_dead_nodes();  // for the constants that they read
}

}  // namespace tenon::rewrites
