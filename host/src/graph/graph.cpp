#include "graph/graph.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"

namespace tenon {

bool Value::is_static() const {
  return dtype != DType::Undefined && shape &&
         std::all_of(shape->begin(), shape->end(), [](int64_t dim) { return dim >= 0; });
}

void Value::set_constant(ConstantPtr value) {
  dtype = value->dtype;
  shape = value->shape;
  constant = std::move(value);
}

const Attribute* Node::find(std::string_view attribute) const {
  for (const Attribute& candidate : attributes) {
    if (candidate.name == attribute) return &candidate;
  }
  return nullptr;
}

int64_t Node::get_int(std::string_view attribute, int64_t otherwise) const {
  const auto list = get_ints(attribute);
  return list.empty() ? otherwise : list[0];
}

float Node::get_float(std::string_view attribute, float otherwise) const {
  const auto list = get_floats(attribute);
  return list.empty() ? otherwise : list[0];
}

std::string_view Node::get_string(std::string_view attribute, std::string_view otherwise) const {
  const Attribute* found = find(attribute);
  return found == nullptr || found->strings.empty() ? otherwise : found->strings[0];
}

std::span<const int64_t> Node::get_ints(std::string_view attribute) const {
  const Attribute* found = find(attribute);
  return found == nullptr ? std::span<const int64_t>() : found->ints;
}

std::span<const float> Node::get_floats(std::string_view attribute) const {
  const Attribute* found = find(attribute);
  return found == nullptr ? std::span<const float>() : found->floats;
}

void Node::set(Attribute attribute) {
  erase(attribute.name);
  attributes.push_back(std::move(attribute));
}

void Node::erase(std::string_view attribute) {
  std::erase_if(attributes, [&](const Attribute& held) { return held.name == attribute; });
}

std::string Node::label() const {
  return formatted("node {} ({}{}{})", in_quotes(name), printable(domain),
                   domain.empty() ? "" : "::", printable(op));
}

void Node::hash_operator(Hasher& hasher) const {
  hasher.add(op).add(domain).add(version).add(attributes.size());
  for (const Attribute& attribute : attributes) {
    hasher.add(attribute.name).add(attribute.type);
    hasher.add_all(attribute.ints).add_all(attribute.floats).add(attribute.strings.size());
    for (const std::string& text : attribute.strings) hasher.add(text);
    if (attribute.tensor) hasher.add(attribute.tensor->id);
  }
}

Attribute int_attribute(std::string name, int64_t value) {
  return {.name = std::move(name), .type = AttributeType::Int, .ints = {value}};
}

Attribute float_attribute(std::string name, float value) {
  return {.name = std::move(name), .type = AttributeType::Float, .floats = {value}};
}

Attribute string_attribute(std::string name, std::string value) {
  return {.name = std::move(name), .type = AttributeType::String, .strings = {std::move(value)}};
}

Attribute ints_attribute(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .type = AttributeType::Ints, .ints = std::move(values)};
}

Attribute floats_attribute(std::string name, std::vector<float> values) {
  return {.name = std::move(name), .type = AttributeType::Floats, .floats = std::move(values)};
}

ValueId Graph::add_value(Value added) {
  values.push_back(std::move(added));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(ConstantPtr constant, std::string name) {
  const ValueId id = add_value({.name = std::move(name)});
  value(id).set_constant(std::move(constant));
  return id;
}

void Graph::remove_dead_nodes() {
  std::vector<bool> needed(values.size());
  const auto need = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNone) needed[id] = true;
    }
  };
  need(outputs);
  auto kept = nodes.rbegin();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const auto is_needed = [&](ValueId id) { return id != kNone && needed[id]; };
    if (std::none_of(at->outputs.begin(), at->outputs.end(), is_needed)) continue;
    need(at->inputs);
    if (kept != at) *kept = std::move(*at);
    ++kept;
  }
  nodes.erase(nodes.begin(), kept.base());
  for (size_t id = 0; id < values.size(); ++id) {
    if (!needed[id]) values[id].constant.reset();
  }
}

}  // namespace tenon
