// A part of a graph in the ABI's form.
#pragma once

#include <tenon/plugin_abi.h>

#include "graph/graph.hpp"

namespace tenon {

struct Capture {
  std::string name;
  /// kNone for an operand.
  NodeId node = kNone;
  ValueId value = kNone;
};

struct Match {
  std::string pattern;
  size_t pattern_index = 0;
  /// In an order that can run; the last is the root.
  std::vector<NodeId> nodes;
  std::vector<Capture> captures = {};

  /// After the graph's nodes have moved. `position` is by their old ids.
  void renumber(std::span<const NodeId> position) {
    for (NodeId& node : nodes) node = position[node];
    for (Capture& capture : captures) {
      if (capture.node != kNone) capture.node = position[capture.node];
    }
  }
};

/// Borrows from the graph and the matches, which must not change while raw() is in use.
class GraphView {
 public:
  GraphView() = default;
  GraphView(const GraphView&) = delete;
  GraphView& operator=(const GraphView&) = delete;
  ~GraphView() = default;

  /// Takes time in proportion to the matches, not the graph, and reuses its memory. `matches` are
  /// in an order that can run. `outputs` are the values that are used outside them.
  void assign(const Graph& graph, std::span<const Match> matches, std::span<const ValueId> outputs);
  /// For check: one match, whose outputs are its root's.
  void assign(const Graph& graph, const Match& match);

  /// Gives its graph-sized working memory to a view that is yet to be assigned, so that many views
  /// of one graph stay linear. This one cannot be assigned again.
  void hand_on_index(GraphView& next);

  const TenonGraph& raw() const { return raw_; }
  /// For each of the view's values, its id in the graph.
  std::span<const ValueId> value_ids() const { return value_ids_; }
  /// The graph's ids of raw().inputs: what the matches read, do not make, and is not constant.
  std::vector<ValueId> input_ids() const;

 private:
  void reset(const Graph& graph, std::span<const Match> matches, size_t output_count);
  int32_t add_value(const Graph& graph, ValueId id, bool is_read);
  void add_node(const Graph& graph, const Node& node);
  void add_attribute(const Attribute& attribute);
  void add_match(const Graph& graph, const Match& match);

  TenonGraph raw_ = {};
  std::vector<TenonValue> values_;
  std::vector<ValueId> value_ids_;
  std::vector<int32_t> local_of_;  // by the graph's value id
  std::vector<TenonNode> nodes_;
  std::vector<TenonMatch> matches_;
  std::vector<int32_t> inputs_;
  // These are reserved in full before use, since the structs above point into them.
  std::vector<int32_t> indices_;
  std::vector<TenonAttribute> attributes_;
  std::vector<TenonValue> tensors_;
  std::vector<TenonCapture> captures_;
  std::vector<const char*> strings_;
  std::vector<size_t> string_sizes_;
};

}  // namespace tenon
