#include "partition/place_rules.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "partition/unplaced.hpp"

namespace tenon {
namespace {

int find_backend(const MethodBackends& backends, const std::vector<bool>& can_serve,
                 const BackendRef& wanted) {
  for (size_t i = 0; i < backends.list.size(); ++i) {
    const OpenBackend& backend = backends.list[i];
    if (can_serve[i] && backend.id() == wanted.id &&
        version_matches(backend.manifest->version, wanted.pin)) {
      return static_cast<int>(i);
    }
  }
  return kNone;
}

}  // namespace

PlaceRules::PlaceRules(const MethodBackends& backends, const std::vector<bool>& can_serve,
                       std::span<const SourceNode> source_nodes, const Logger& log)
    : backends_(backends), log_(log) {
  const std::vector<PlaceRule>& rules = backends.order.place;
  if (!rules.empty()) rule_of_source_.assign(source_nodes.size(), kNone);
  for (size_t index = 0; index < rules.size(); ++index) {
    const PlaceRule& rule = rules[index];
    bool matches_any = false;
    for (size_t i = 0; i < source_nodes.size(); ++i) {
      if (!rule.matches(source_nodes[i].name)) continue;
      matches_any = true;
      if (rule_of_source_[i] == kNone) rule_of_source_[i] = static_cast<int>(index);
    }
    if (!matches_any) {
      log.warning_once(
          formatted("{}: {} matches no node of the model", rule.source, in_quotes(rule.nodes)));
    }
    backend_of_rule_.push_back(find_backend(backends, can_serve, rule.backend));
    if (backend_of_rule_.back() == kNone) fail(absent(rule));
  }
}

int PlaceRules::rule_for(const Node& node) const {
  int first = kNone;
  for (const int32_t origin : node.origins) {
    if (static_cast<size_t>(origin) >= rule_of_source_.size()) continue;
    const int rule = rule_of_source_[origin];
    if (rule != kNone && (first == kNone || rule < first)) first = rule;
  }
  return first;
}

void PlaceRules::report(const Broken& broken, const Graph& graph) const {
  std::vector<std::string> lines;
  for (const auto& [key, ids] : broken) {
    std::vector<const Node*> nodes(ids.size());
    std::ranges::transform(ids, nodes.begin(), [&](NodeId id) { return &graph.node(id); });
    const PlaceRule& rule = backends_.order.place[key.first];
    lines.push_back(formatted("{}: cannot place {} on {}: {}", rule.source, abridged(nodes),
                              in_quotes(rule.backend.text()), key.second));
  }
  if (!lines.empty()) fail({ErrorCode::Unsupported, join(lines, "\n")});
}

void PlaceRules::fail(const Error& fault) const {
  if (backends_.order.exclusive) throw Exception(fault);
  log_.warning_once(fault.message);
}

Error PlaceRules::absent(const PlaceRule& rule) const {
  std::string why = "it is not among the backends that serve this model";
  for (const auto& [id, reason] : backends_.absent) {
    if (id == rule.backend.id || id == rule.backend.text()) why = reason;
  }
  return make_error(ErrorCode::BackendUnavailable, "{}: cannot place {} on {}: {}", rule.source,
                    in_quotes(rule.nodes), in_quotes(rule.backend.text()), why);
}

}  // namespace tenon
