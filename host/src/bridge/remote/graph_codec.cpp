#include "bridge/remote/graph_codec.hpp"

#include <algorithm>
#include <memory_resource>

#include "base/values.hpp"

namespace tenon {
namespace {

/// A null array is written as an empty one.
template <class T>
void write_array(WireWriter& out, const T* items, int64_t count) {
  out.list(items, items == nullptr ? 0 : static_cast<size_t>(std::max<int64_t>(count, 0)));
}

void write_shape(WireWriter& out, const TenonValue& value) {
  out.put(value.dtype).put(value.rank);
  write_array(out, value.dims, value.rank);
  out.put(value.constant_id).put(value.byte_size).put(value.flags);
}

void write_data(WireWriter& out, const TenonValue& value, const ShareConstant& share) {
  if (value.dtype == TENON_STRING) {
    out.text(value.data == nullptr ? "" : pack_strings(strings_at(value.data, value.byte_size)));
    return;
  }
  const RemoteHandle handle = value.data == nullptr ? 0 : share(value);
  out.put(handle);
  if (handle == 0) write_array(out, static_cast<const char*>(value.data), value.byte_size);
}

void write_value(WireWriter& out, const TenonValue& value, const ShareConstant& share) {
  write_shape(out.text(value.name), value);
  write_data(out, value, share);
}

const TenonValue& value_of(const TenonGraph& graph, size_t index) {
  return *TENON_AT(TenonValue, graph.values, graph.value_stride, index);
}

void write_attribute(WireWriter& out, const TenonAttribute& attribute, const ShareConstant& share) {
  out.text(attribute.name).put(attribute.type).put(attribute.count);
  write_array(out, attribute.ints, attribute.count);
  write_array(out, attribute.floats, attribute.count);
  const size_t strings = attribute.strings == nullptr ? 0 : attribute.count;
  out.put(strings);
  for (size_t i = 0; i < strings; ++i) out.text({attribute.strings[i], attribute.string_sizes[i]});
  out.put(attribute.tensor != nullptr);
  if (attribute.tensor != nullptr) write_value(out, *attribute.tensor, share);
}

void write_node(WireWriter& out, const TenonNode& node, const ShareConstant& share) {
  out.text(node.name).text(node.op).text(node.domain).put(node.version);
  out.list(node.inputs, node.input_count).list(node.outputs, node.output_count);
  out.put(node.attribute_count);
  for (size_t i = 0; i < node.attribute_count; ++i) {
    write_attribute(out, *TENON_AT(TenonAttribute, node.attributes, node.attribute_stride, i),
                    share);
  }
}

void write_match(WireWriter& out, const TenonMatch& match) {
  out.text(match.pattern).put(match.pattern_index).list(match.nodes, match.node_count);
  out.put(match.capture_count);
  for (size_t i = 0; i < match.capture_count; ++i) {
    const TenonCapture& capture = *TENON_AT(TenonCapture, match.captures, match.capture_stride, i);
    out.text(capture.name).put(capture.node).put(capture.value);
  }
}

struct ReceivedGraph {
  TenonGraph raw = {};
  std::pmr::monotonic_buffer_resource memory;
  std::vector<SharedBytes> constants;
};

class GraphReader {
 public:
  GraphReader(WireReader& in, const FindConstant& find, ReceivedGraph& graph)
      : in_(in), find_(find), graph_(graph) {}

  void read() {
    TenonGraph& raw = graph_.raw;
    raw.struct_size = sizeof(raw);
    raw.values = records<TenonValue>(raw.value_count, raw.value_stride);
    raw.nodes = records<TenonNode>(raw.node_count, raw.node_stride);
    raw.matches = records<TenonMatch>(raw.match_count, raw.match_stride);
    raw.inputs = array<int32_t>(&raw.input_count);
    raw.outputs = array<int32_t>(&raw.output_count);
  }

  void read_shapes(const TenonGraph& at_init) {
    auto* values = room_for<TenonValue>(at_init.value_count);
    for (size_t i = 0; i < at_init.value_count; ++i) {
      values[i] = value_of(at_init, i);
      fill_shape(values[i]);
      if (values[i].constant_id != value_of(at_init, i).constant_id) fill_data(values[i]);
    }
    graph_.raw = at_init;
    graph_.raw.values = values;
  }

 private:
  template <class T>
  T* room_for(size_t count, size_t alignment = alignof(T)) {
    if (count == 0) return nullptr;
    T* items = static_cast<T*>(graph_.memory.allocate(count * sizeof(T), alignment));
    std::uninitialized_value_construct_n(items, count);
    return items;
  }

  template <class T>
  const T* array(size_t* count = nullptr) {
    const std::string_view bytes = in_.view();
    if (count != nullptr) *count = bytes.size() / sizeof(T);
    // Aligned for any element, since a constant's bytes come this way too.
    char* copy = room_for<char>(bytes.size(), alignof(std::max_align_t));
    std::ranges::copy(bytes, copy);
    return reinterpret_cast<const T*>(copy);
  }

  const char* string(size_t* size = nullptr) {
    const std::string_view text = in_.view();
    if (size != nullptr) *size = text.size();
    char* copy = room_for<char>(text.size() + 1);
    std::ranges::copy(text, copy);
    return copy;
  }

  template <class T>
  const T* records(size_t& count, size_t& stride) {
    count = in_.count();
    stride = sizeof(T);
    T* items = room_for<T>(count);
    for (size_t i = 0; i < count; ++i) {
      items[i].struct_size = sizeof(T);
      fill(items[i]);
    }
    return items;
  }

  void fill(TenonValue& value) {
    value.name = string();
    fill_shape(value);
    fill_data(value);
  }

  void fill_shape(TenonValue& value) {
    value.dtype = in_.get<TenonDType>();
    value.rank = in_.get<int32_t>();
    value.dims = array<int64_t>();
    value.constant_id = in_.get<uint64_t>();
    value.byte_size = in_.get<size_t>();
    value.flags = in_.get<uint64_t>();
  }

  void fill_strings(TenonValue& value) {
    size_t size = 0;
    const char* packed = string(&size);
    const size_t count = size == 0 ? 0 : value.byte_size / sizeof(StringElement);
    auto* records = room_for<StringElement>(count);
    unpack_strings({packed, size}, {records, count});
    value.data = records;
  }

  void fill_data(TenonValue& value) {
    if (value.dtype == TENON_STRING) return fill_strings(value);
    const auto handle = in_.get<RemoteHandle>();
    value.data =
        handle == 0 ? array<std::byte>() : graph_.constants.emplace_back(find_(handle)).data();
  }

  void fill(TenonAttribute& attribute) {
    attribute.name = string();
    attribute.type = in_.get<TenonAttributeType>();
    attribute.count = in_.get<int32_t>();
    attribute.ints = array<int64_t>();
    attribute.floats = array<float>();
    const size_t count = in_.count();
    auto* strings = room_for<const char*>(count);
    auto* sizes = room_for<size_t>(count);
    for (size_t i = 0; i < count; ++i) strings[i] = string(&sizes[i]);
    attribute.strings = strings;
    attribute.string_sizes = sizes;
    if (!in_.flag()) return;
    auto* tensor = room_for<TenonValue>(1);
    tensor->struct_size = sizeof(TenonValue);
    fill(*tensor);
    attribute.tensor = tensor;
  }

  void fill(TenonNode& node) {
    node.name = string();
    node.op = string();
    node.domain = string();
    node.version = in_.get<int64_t>();
    node.inputs = array<int32_t>(&node.input_count);
    node.outputs = array<int32_t>(&node.output_count);
    node.attributes = records<TenonAttribute>(node.attribute_count, node.attribute_stride);
  }

  void fill(TenonCapture& capture) {
    capture.name = string();
    capture.node = in_.get<int32_t>();
    capture.value = in_.get<int32_t>();
  }

  void fill(TenonMatch& match) {
    match.pattern = string();
    match.pattern_index = in_.get<size_t>();
    match.nodes = array<int32_t>(&match.node_count);
    match.captures = records<TenonCapture>(match.capture_count, match.capture_stride);
  }

  WireReader& in_;
  const FindConstant& find_;
  ReceivedGraph& graph_;
};

}  // namespace

void write_graph(WireWriter& out, const TenonGraph& graph, const ShareConstant& share) {
  out.put(graph.value_count);
  for (size_t i = 0; i < graph.value_count; ++i) write_value(out, value_of(graph, i), share);
  out.put(graph.node_count);
  for (size_t i = 0; i < graph.node_count; ++i) {
    write_node(out, *TENON_AT(TenonNode, graph.nodes, graph.node_stride, i), share);
  }
  out.put(graph.match_count);
  for (size_t i = 0; i < graph.match_count; ++i) {
    write_match(out, *TENON_AT(TenonMatch, graph.matches, graph.match_stride, i));
  }
  out.list(graph.inputs, graph.input_count).list(graph.outputs, graph.output_count);
}

std::shared_ptr<const TenonGraph> read_graph(WireReader& in, const FindConstant& find) {
  const auto graph = std::make_shared<ReceivedGraph>();
  GraphReader(in, find, *graph).read();
  return {graph, &graph->raw};
}

void write_shapes(WireWriter& out, const TenonGraph& graph, const TenonGraph& at_init,
                  const ShareConstant& share) {
  for (size_t i = 0; i < at_init.value_count; ++i) {
    const TenonValue& value = value_of(graph, i);
    write_shape(out, value);
    if (value.constant_id != value_of(at_init, i).constant_id) write_data(out, value, share);
  }
}

std::shared_ptr<const TenonGraph> read_shapes(WireReader& in, const TenonGraph& at_init,
                                              const FindConstant& find) {
  const auto graph = std::make_shared<ReceivedGraph>();
  GraphReader(in, find, *graph).read_shapes(at_init);
  return {graph, &graph->raw};
}

}  // namespace tenon
