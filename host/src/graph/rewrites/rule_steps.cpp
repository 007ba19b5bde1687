// A rule's work as a step of a shape program: what it looked at, and doing it again.
#include <algorithm>

#include "graph/rewrites/rewriter.hpp"
#include "graph/shape_recorder.hpp"

namespace tenon::rewrites {

void RuleLog::begin(size_t node_count, size_t value_count) {
  first_new_node = static_cast<NodeId>(node_count);
  first_new_value = static_cast<ValueId>(value_count);
  seen.clear();
  reader_counts.clear();
  reused.clear();
  effect.clear();
}

void RuleLog::rename_reused(size_t from) {
  for (ValueId& id : std::span(effect.wiring).subspan(from)) {
    const auto found = std::ranges::find(reused.rbegin(), reused.rend(), id, &Reuse::earlier);
    if (found != reused.rend()) id = found->fresh;
  }
}

void RuleLog::note_node(const Node& node) {
  const size_t from = effect.wiring.size();
  effect.add(node);
  rename_reused(from);
}

void RuleLog::note_forward(ValueId from, ValueId to) {
  effect.wiring.insert(effect.wiring.end(), {from, to});
  rename_reused(effect.wiring.size() - 2);
}

void Rewriter::note_results(const Node& node) const {
  const auto add = [&](ValueId id) {
    if (id != kNone) log_->effect.results.push_back(aliases_[id] == kNone ? id : aliases_[id]);
  };
  std::ranges::for_each(node.outputs, add);
  for (ValueId id = log_->first_new_value; id < std::ssize(graph_.values); ++id) add(id);
}

bool Rewriter::apply_recorded(Rule rule, const Node& node) {
  log_->begin(nodes_.size(), graph_.values.size());
  if (!rule(*this, node)) return false;
  note_results(node);
  std::ranges::sort(log_->seen);
  std::vector<const Node*> nodes;
  for (const NodeId id : log_->seen) {
    if (nodes.empty() || nodes.back() != &nodes_[id]) nodes.push_back(&nodes_[id]);
  }
  nodes.push_back(&node);
  const auto reader_count_before = [&](ValueId id) {
    const auto& changed = log_->reader_counts;
    const auto first = std::ranges::find(changed, id, &std::pair<ValueId, int32_t>::first);
    return first == changed.end() ? readers_[id] : first->second;
  };
  const PassSettings settings{.rules = settings_.rules, .revision = settings_.revision};
  settings_.recorder->add_step(
      graph_,
      {nodes, log_->first_new_value, log_->effect, reinterpret_cast<uintptr_t>(rule),
       [rule, settings](Graph& graph, const ShapeStep& step, Evaluator& evaluator, Effect& effect) {
         Rewriter(graph, evaluator, settings).redo(rule, step, effect);
       },
       reader_count_before});
  return true;
}

void Rewriter::redo(Rule rule, const ShapeStep& step, Effect& effect) {
  readers_ = step.reader_counts;
  looked_at_ = std::span(step.nodes).first(step.nodes.size() - 1);
  RuleLog log;
  log_ = &log;
  log.effect = std::move(effect);  // for its memory
  log.begin(0, graph_.values.size());
  if (rule(*this, step.nodes.back())) note_results(step.nodes.back());
  log_ = nullptr;
  effect = std::move(log.effect);
}

}  // namespace tenon::rewrites
