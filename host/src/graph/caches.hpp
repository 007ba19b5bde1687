// Where GroupQueryAttention has its key-value caches.
#pragma once

#include <array>

#include "graph/graph.hpp"

namespace tenon {

struct CacheSlots {
  size_t input;
  size_t output;
};

/// The keys and the values, each [batch, heads, positions, size].
inline constexpr std::array<CacheSlots, 2> kGroupedCaches = {{{3, 1}, {4, 2}}};

inline bool is_grouped_attention(const Node& node) {
  return node.op == "GroupQueryAttention" && node.domain == "com.microsoft";
}

/// By value: how often nodes read it or the graph gives it out.
inline std::vector<int32_t> reader_counts(const Graph& graph) {
  std::vector<int32_t> counts(graph.values.size());
  for (const ValueId id : graph.outputs) ++counts[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone) ++counts[id];
    }
  }
  return counts;
}

}  // namespace tenon
