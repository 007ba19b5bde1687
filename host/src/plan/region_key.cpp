#include "plan/region_key.hpp"

#include "graph/operators.hpp"

namespace tenon {
namespace {

void hash_value(Hasher& hasher, const TenonValue& value, bool any_shape) {
  hasher.add(value.dtype).add(value.rank).add(value.constant_id != 0);
  if (!any_shape && value.rank > 0) hasher.add_all(std::span(value.dims, value.rank));
  const bool varies = any_shape && (value.flags & TENON_VALUE_PER_SHAPE) != 0;
  hasher.add(varies ? 0 : value.constant_id);
}

void hash_attribute(Hasher& hasher, const TenonAttribute& attribute) {
  const auto count = static_cast<size_t>(attribute.count);
  hasher.add(std::string_view(attribute.name)).add(attribute.type);
  if (attribute.ints != nullptr) hasher.add_all(std::span(attribute.ints, count));
  if (attribute.floats != nullptr) hasher.add_all(std::span(attribute.floats, count));
  for (size_t i = 0; attribute.strings != nullptr && i < count; ++i) {
    hasher.add_bytes(attribute.strings[i], attribute.string_sizes[i]);
  }
  if (attribute.tensor != nullptr) hasher.add(attribute.tensor->constant_id);
}

}  // namespace

Digest region_key(const TenonGraph& region, bool any_shape) {
  Hasher hasher;
  hasher.add(region.value_count).add(region.node_count);
  for (const TenonValue& value : std::span(region.values, region.value_count)) {
    hash_value(hasher, value, any_shape);
  }
  for (const TenonNode& node : std::span(region.nodes, region.node_count)) {
    hasher.add(std::string_view(node.op)).add(std::string_view(node.domain)).add(node.version);
    // Two random nodes never share a delegate, which holds the stream.
    if (is_random({.op = node.op, .domain = node.domain})) hasher.add(std::string_view(node.name));
    hasher.add_all(std::span(node.inputs, node.input_count));
    hasher.add_all(std::span(node.outputs, node.output_count)).add(node.attribute_count);
    for (const TenonAttribute& attribute : std::span(node.attributes, node.attribute_count)) {
      hash_attribute(hasher, attribute);
    }
  }
  for (const TenonMatch& match : std::span(region.matches, region.match_count)) {
    hasher.add(std::string_view(match.pattern)).add(match.node_count);
  }
  return hasher.add_all(std::span(region.outputs, region.output_count)).digest();
}

}  // namespace tenon
