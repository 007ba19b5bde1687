#include "onnx/node_order.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon::onnx {
namespace {

struct Visit {
  NodeId node;
  size_t next_input = 0;
};

// Each node of `path` reads the next one's output, and the last reads that of `repeated`.
[[noreturn]] void raise_cycle(const Graph& graph, const std::vector<Visit>& path, NodeId repeated) {
  constexpr size_t kShown = 6;
  std::vector<std::string> names = {in_quotes(graph.node(repeated).name)};
  for (auto at = path.rbegin(); at->node != repeated; ++at) {
    if (names.size() == kShown) {
      names.emplace_back("...");
      break;
    }
    names.push_back(in_quotes(graph.node(at->node).name));
  }
  raise(ErrorCode::InvalidModel, "{} is on a cycle, so it can never run: {} -> {}",
        graph.node(repeated).label(), join(names, " -> "), names.front());
}

}  // namespace

void sort_nodes(Graph& graph) {
  std::vector<NodeId> producers(graph.values.size(), kNone);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const ValueId output : graph.node(id).outputs) {
      if (output != kNone) producers[output] = id;
    }
  }

  enum class State : uint8_t { Unseen, OnPath, Placed };
  std::vector<State> states(graph.nodes.size(), State::Unseen);
  std::vector<NodeId> order;
  std::vector<Visit> path;
  const auto enter = [&](NodeId id) {
    if (id == kNone || states[id] == State::Placed) return;
    if (states[id] == State::OnPath) raise_cycle(graph, path, id);
    states[id] = State::OnPath;
    path.push_back({id});
  };
  for (NodeId root = 0; root < std::ssize(graph.nodes); ++root) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      const Node& node = graph.node(visit.node);
      if (visit.next_input < node.inputs.size()) {
        const ValueId input = node.inputs[visit.next_input++];
        if (input != kNone) enter(producers[input]);
        continue;
      }
      states[visit.node] = State::Placed;
      order.push_back(visit.node);
      path.pop_back();
    }
  }

  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const NodeId id : order) sorted.push_back(std::move(graph.node(id)));
  graph.nodes = std::move(sorted);
}

}  // namespace tenon::onnx
