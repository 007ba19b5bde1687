#include "bridge/graph_view.hpp"

namespace tenon {
namespace {

TenonValue raw_value(const char* name, DType dtype, const Shape* shape, const Constant* constant) {
  TenonValue raw = {};
  raw.struct_size = sizeof(raw);
  raw.name = name;
  raw.dtype = static_cast<TenonDType>(dtype);
  raw.rank = shape == nullptr ? -1 : static_cast<int32_t>(shape->size());
  raw.dims = shape == nullptr ? nullptr : shape->data();
  if (constant != nullptr) {
    raw.constant_id = constant->id;
    raw.data = constant->bytes.data();
    raw.byte_size = constant->bytes.size();
  }
  return raw;
}

template <class T>
const T* end_of(const std::vector<T>& items) {
  return items.data() + items.size();
}

}  // namespace

void GraphView::reset(const Graph& graph, std::span<const Match> matches, size_t output_count) {
  for (const ValueId id : value_ids_) local_of_[id] = kNone;
  if (local_of_.size() < graph.values.size()) local_of_.resize(graph.values.size(), kNone);
  size_t indices = output_count;
  size_t attributes = 0;
  size_t captures = 0;
  size_t strings = 0;
  size_t tensors = 0;
  for (const Match& match : matches) {
    indices += match.nodes.size();
    captures += match.captures.size();
    for (const NodeId id : match.nodes) {
      const Node& node = graph.node(id);
      indices += node.inputs.size() + node.outputs.size();
      attributes += node.attributes.size();
      for (const Attribute& attribute : node.attributes) {
        strings += attribute.strings.size();
        tensors += attribute.tensor ? 1 : 0;
      }
    }
  }
  const auto start = [](auto& items, size_t capacity = 0) {
    items.clear();
    items.reserve(capacity);
  };
  start(values_);
  start(value_ids_);
  start(nodes_);
  start(matches_);
  start(inputs_);
  start(indices_, indices);
  start(attributes_, attributes);
  start(tensors_, tensors);
  start(captures_, captures);
  start(strings_, strings);
  start(string_sizes_, strings);
}

int32_t GraphView::add_value(const Graph& graph, ValueId id, bool is_read) {
  if (id == kNone) return kNone;
  if (local_of_[id] != kNone) return local_of_[id];
  const Value& value = graph.value(id);
  TenonValue raw = raw_value(value.name.c_str(), value.dtype, value.shape ? &*value.shape : nullptr,
                             value.constant.get());
  if (value.constant && value.per_shape) raw.flags |= TENON_VALUE_PER_SHAPE;
  if (!value.constant && value.is_static()) {
    const Result<size_t> size = byte_size(value.dtype, *value.shape);
    raw.byte_size = size ? *size : 0;
  }
  const auto local = static_cast<int32_t>(values_.size());
  values_.push_back(raw);
  value_ids_.push_back(id);
  if (is_read && !value.constant) inputs_.push_back(local);
  return local_of_[id] = local;
}

void GraphView::add_attribute(const Attribute& attribute) {
  TenonAttribute raw = {};
  raw.struct_size = sizeof(raw);
  raw.name = attribute.name.c_str();
  raw.type = static_cast<TenonAttributeType>(attribute.type);
  raw.count = static_cast<int32_t>(attribute.ints.size() + attribute.floats.size() +
                                   attribute.strings.size());
  if (!attribute.ints.empty()) raw.ints = attribute.ints.data();
  if (!attribute.floats.empty()) raw.floats = attribute.floats.data();
  if (!attribute.strings.empty()) {
    raw.strings = end_of(strings_);
    raw.string_sizes = end_of(string_sizes_);
    for (const std::string& text : attribute.strings) {
      strings_.push_back(text.c_str());
      string_sizes_.push_back(text.size());
    }
  }
  if (const Constant* tensor = attribute.tensor.get()) {
    raw.count = 1;
    raw.tensor = &tensors_.emplace_back(raw_value("", tensor->dtype, &tensor->shape, tensor));
  }
  attributes_.push_back(raw);
}

void GraphView::add_node(const Graph& graph, const Node& node) {
  TenonNode raw = {};
  raw.struct_size = sizeof(raw);
  raw.name = node.name.c_str();
  raw.op = node.op.c_str();
  raw.domain = node.domain.c_str();
  raw.version = node.version;
  raw.inputs = end_of(indices_);
  raw.input_count = node.inputs.size();
  for (const ValueId id : node.inputs) indices_.push_back(add_value(graph, id, true));
  raw.outputs = end_of(indices_);
  raw.output_count = node.outputs.size();
  for (const ValueId id : node.outputs) indices_.push_back(add_value(graph, id, false));
  raw.attributes = end_of(attributes_);
  raw.attribute_stride = sizeof(TenonAttribute);
  for (const Attribute& attribute : node.attributes) {
    if (attribute.type == AttributeType::Graph) continue;
    add_attribute(attribute);
    ++raw.attribute_count;
  }
  nodes_.push_back(raw);
}

void GraphView::add_match(const Graph& graph, const Match& match) {
  const auto first = static_cast<int32_t>(nodes_.size());
  for (const NodeId id : match.nodes) add_node(graph, graph.node(id));
  matches_.push_back({sizeof(TenonMatch), match.pattern.c_str(), match.pattern_index,
                      end_of(indices_), match.nodes.size(), end_of(captures_),
                      match.captures.size(), sizeof(TenonCapture)});
  for (size_t i = 0; i < match.nodes.size(); ++i) {
    indices_.push_back(first + static_cast<int32_t>(i));
  }
  for (const Capture& capture : match.captures) {
    int32_t node = kNone;
    for (size_t i = 0; i < match.nodes.size(); ++i) {
      if (match.nodes[i] == capture.node) node = first + static_cast<int32_t>(i);
    }
    const int32_t value = capture.value == kNone ? kNone : local_of_[capture.value];
    captures_.push_back({sizeof(TenonCapture), capture.name.c_str(), node, value});
  }
}

void GraphView::assign(const Graph& graph, std::span<const Match> matches,
                       std::span<const ValueId> outputs) {
  reset(graph, matches, outputs.size());
  for (const Match& match : matches) add_match(graph, match);
  const int32_t* first_output = end_of(indices_);
  for (const ValueId id : outputs) {
    if (id != kNone) indices_.push_back(local_of_[id]);
  }
  raw_ = {.struct_size = sizeof(TenonGraph),
          .values = values_.data(),
          .value_count = values_.size(),
          .value_stride = sizeof(TenonValue),
          .nodes = nodes_.data(),
          .node_count = nodes_.size(),
          .node_stride = sizeof(TenonNode),
          .matches = matches_.data(),
          .match_count = matches_.size(),
          .match_stride = sizeof(TenonMatch),
          .inputs = inputs_.data(),
          .input_count = inputs_.size(),
          .outputs = first_output,
          .output_count = static_cast<size_t>(end_of(indices_) - first_output)};
}

void GraphView::assign(const Graph& graph, const Match& match) {
  assign(graph, {&match, 1}, graph.node(match.nodes.back()).outputs);
}

void GraphView::hand_on_index(GraphView& next) {
  for (const ValueId id : value_ids_) local_of_[id] = kNone;
  next.local_of_ = std::exchange(local_of_, {});
}

std::vector<ValueId> GraphView::input_ids() const {
  std::vector<ValueId> ids(inputs_.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = value_ids_[inputs_[i]];
  return ids;
}

}  // namespace tenon
