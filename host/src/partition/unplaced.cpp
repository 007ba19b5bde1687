#include "partition/unplaced.hpp"

#include <set>
#include <unordered_map>

#include "base/error.hpp"

namespace tenon {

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
