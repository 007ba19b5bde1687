// Cheap, copyable views of a region. Those from init stay valid until the delegate is destroyed.
#pragma once

#include <string>
#include <string_view>
#include <tenon/plugin/result.hpp>
#include <tenon/plugin/tensor.hpp>
#include <vector>

namespace tenon::plugin {

/// An edge of the graph. False for an optional input or output that was omitted.
class Value {
 public:
  Value() = default;
  Value(const TenonValue* raw, int32_t index) : raw_(raw), index_(index) {}
  Value(const TenonGraph* graph, int32_t index)
      : raw_(index < 0 ? nullptr : TENON_AT(TenonValue, graph->values, graph->value_stride, index)),
        index_(index) {}

  explicit operator bool() const { return raw_ != nullptr; }
  /// Its place among the graph's values: a key for the backend's own tables.
  int32_t index() const { return index_; }
  std::string_view name() const { return raw().name; }
  DType dtype() const { return static_cast<DType>(raw().dtype); }
  int rank() const { return raw().rank; }
  Shape shape() const { return {raw().dims, rank() < 0 ? 0 : static_cast<size_t>(rank())}; }
  /// A negative axis counts from the back.
  int64_t dim(int64_t axis) const { return raw().dims[axis < 0 ? axis + rank() : axis]; }
  size_t size() const { return element_count(shape()); }
  /// False if the shape depends on data.
  bool is_static() const {
    bool known = rank() >= 0;
    for (const int64_t dim : shape()) known = known && dim >= 0;
    return known;
  }

  bool is_constant() const { return raw_ != nullptr && raw_->constant_id != 0; }
  /// A constant that may differ between the runs of a dynamic-shape delegate.
  bool is_per_shape() const { return (raw().flags & TENON_VALUE_PER_SHAPE) != 0; }
  uint64_t constant_id() const { return raw().constant_id; }
  /// A constant's elements.
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(raw().data);
  }
  /// 0 if the shape depends on data.
  size_t byte_size() const { return raw().byte_size; }

  const TenonValue& raw() const {
    if (raw_ == nullptr) throw Failure(fail("an omitted value was read"));
    return *raw_;
  }
  friend bool operator==(Value a, Value b) { return a.raw_ == b.raw_; }
  friend bool operator!=(Value a, Value b) { return a.raw_ != b.raw_; }

 private:
  const TenonValue* raw_ = nullptr;
  int32_t index_ = -1;
};

namespace detail {
inline auto values_at(const TenonGraph* graph, const int32_t* indices, size_t count) {
  return Items(count, [=](size_t i) { return Value(graph, indices[i]); });
}
}  // namespace detail

/// One operator. False for an optional part of a pattern that is absent.
class Node {
 public:
  Node() = default;
  Node(const TenonGraph* graph, int32_t index)
      : graph_(graph),
        raw_(index < 0 ? nullptr : TENON_AT(TenonNode, graph->nodes, graph->node_stride, index)),
        index_(index) {}

  explicit operator bool() const { return raw_ != nullptr; }
  int32_t index() const { return index_; }
  std::string_view name() const { return raw().name; }
  std::string_view op() const { return raw().op; }
  std::string_view domain() const { return raw().domain; }
  int64_t version() const { return raw().version; }

  auto inputs() const { return detail::values_at(graph_, raw().inputs, raw().input_count); }
  auto outputs() const { return detail::values_at(graph_, raw().outputs, raw().output_count); }
  /// Past the end, these give an omitted value.
  Value input(size_t i) const { return i < raw().input_count ? inputs()[i] : Value(); }
  Value output(size_t i = 0) const { return i < raw().output_count ? outputs()[i] : Value(); }

  bool has(std::string_view attribute) const { return find(attribute) != nullptr; }
  int64_t get_int(std::string_view attribute, int64_t otherwise = 0) const {
    const Span<int64_t> list = get_ints(attribute);
    return list.empty() ? otherwise : list[0];
  }
  float get_float(std::string_view attribute, float otherwise = 0) const {
    const Span<float> list = get_floats(attribute);
    return list.empty() ? otherwise : list[0];
  }
  std::string_view get_string(std::string_view attribute, std::string_view otherwise = {}) const {
    const TenonAttribute* found = find(attribute);
    if (found == nullptr || found->strings == nullptr || found->count == 0) return otherwise;
    return {found->strings[0], found->string_sizes[0]};
  }
  /// Lists are empty when the attribute is absent.
  Span<int64_t> get_ints(std::string_view attribute) const {
    return list_of(attribute, &TenonAttribute::ints);
  }
  Span<float> get_floats(std::string_view attribute) const {
    return list_of(attribute, &TenonAttribute::floats);
  }
  std::vector<std::string_view> get_strings(std::string_view attribute) const {
    const Span<const char*> texts = list_of(attribute, &TenonAttribute::strings);
    const Span<size_t> sizes = list_of(attribute, &TenonAttribute::string_sizes);
    std::vector<std::string_view> list(texts.size());
    for (size_t i = 0; i < list.size(); ++i) list[i] = {texts[i], sizes[i]};
    return list;
  }
  Value get_tensor(std::string_view attribute) const {
    const TenonAttribute* found = find(attribute);
    return {found == nullptr ? nullptr : found->tensor, -1};
  }

  const TenonNode& raw() const {
    if (raw_ == nullptr) throw Failure(fail("an absent node was read"));
    return *raw_;
  }

 private:
  const TenonAttribute* find(std::string_view name) const {
    for (size_t i = 0; i < raw().attribute_count; ++i) {
      const auto* attribute = TENON_AT(TenonAttribute, raw_->attributes, raw_->attribute_stride, i);
      if (name == attribute->name) return attribute;
    }
    return nullptr;
  }
  template <class T>
  Span<T> list_of(std::string_view name, const T* TenonAttribute::* field) const {
    const TenonAttribute* found = find(name);
    if (found == nullptr || found->*field == nullptr) return {};
    return {found->*field, static_cast<size_t>(found->count)};
  }

  const TenonGraph* graph_ = nullptr;
  const TenonNode* raw_ = nullptr;
  int32_t index_ = -1;
};

/// One occurrence of a pattern.
class Match {
 public:
  Match(const TenonGraph* graph, size_t index)
      : graph_(graph), raw_(TENON_AT(TenonMatch, graph->matches, graph->match_stride, index)) {}

  std::string_view pattern() const { return raw_->pattern; }
  size_t pattern_index() const { return raw_->pattern_index; }
  auto nodes() const {
    return Items(raw_->node_count, [*this](size_t i) { return Node(graph_, raw_->nodes[i]); });
  }
  /// The last node, whose outputs are the match's.
  Node root() const { return nodes()[raw_->node_count - 1]; }
  Value output(size_t i = 0) const { return root().output(i); }
  /// What the pattern captured under this name; false if that part is absent.
  Node node(std::string_view name) const { return {graph_, captured(name, &TenonCapture::node)}; }
  Value value(std::string_view name) const {
    return {graph_, captured(name, &TenonCapture::value)};
  }

 private:
  int32_t captured(std::string_view name, int32_t TenonCapture::* field) const {
    for (size_t i = 0; i < raw_->capture_count; ++i) {
      const auto* capture = TENON_AT(TenonCapture, raw_->captures, raw_->capture_stride, i);
      if (name == capture->name) return capture->*field;
    }
    return -1;
  }

  const TenonGraph* graph_;
  const TenonMatch* raw_;
};

/// A region. Matches and nodes are in an order that can run.
class Graph {
 public:
  explicit Graph(const TenonGraph* raw) : raw_(raw) {}

  auto values() const {
    return Items(raw_->value_count,
                 [raw = raw_](size_t i) { return Value(raw, static_cast<int32_t>(i)); });
  }
  auto nodes() const {
    return Items(raw_->node_count,
                 [raw = raw_](size_t i) { return Node(raw, static_cast<int32_t>(i)); });
  }
  auto matches() const {
    return Items(raw_->match_count, [raw = raw_](size_t i) { return Match(raw, i); });
  }
  auto inputs() const { return detail::values_at(raw_, raw_->inputs, raw_->input_count); }
  auto outputs() const { return detail::values_at(raw_, raw_->outputs, raw_->output_count); }
  const TenonGraph* raw() const { return raw_; }

 private:
  const TenonGraph* raw_;
};

}  // namespace tenon::plugin
