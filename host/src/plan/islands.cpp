#include "plan/islands.hpp"

#include <algorithm>

namespace tenon {
namespace {

constexpr size_t kMostIslandNodes = 16;

// Whether it does much more arithmetic than it reads. No size counts, so that a placement holds at
// every shape. An operator of another domain may be anything.
bool is_heavy(const Node& node) {
  constexpr std::string_view kHeavy[] = {"Conv", "MatMul", "Gemm", "Attention", "Einsum",
                                         "LSTM", "GRU",    "RNN",  "DFT",       "STFT"};
  return !node.domain.empty() || std::ranges::any_of(kHeavy, [&](std::string_view part) {
    return node.op.find(part) != std::string::npos;
  });
}

bool may_lose_islands(const MethodBackends& backends, int index) {
  const OpenBackend& backend = backends.list[index];
  const auto names_it = [&](const PlaceRule& rule) { return rule.backend.id == backend.id(); };
  return backend.instance->traits().device_memory && !backend.required &&
         std::ranges::none_of(backends.order.place, names_it);
}

}  // namespace

std::vector<Declined> small_islands(const Partition& partition, const MethodBackends& backends) {
  std::vector<Declined> declined;
  for (const Region& region : partition.regions) {
    if (region.backend == kHostRuns || !may_lose_islands(backends, region.backend)) continue;
    const auto is_foreign = [&](const Region& other) {
      return other.backend != region.backend && other.backend != kHostRuns;
    };
    std::vector<NodeId> nodes;
    for (const Match& match : region.matches) {
      nodes.insert(nodes.end(), match.nodes.begin(), match.nodes.end());
    }
    if (nodes.size() > kMostIslandNodes || std::ranges::none_of(partition.regions, is_foreign) ||
        std::ranges::any_of(nodes, [&](NodeId id) { return is_heavy(partition.graph.node(id)); })) {
      continue;
    }
    for (const NodeId id : nodes) {
      declined.push_back({partition.given_node[id], region.backend,
                          "its region is too small to be worth two transfers"});
    }
  }
  return declined;
}

}  // namespace tenon
