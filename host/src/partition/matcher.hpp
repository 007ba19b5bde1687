// Finds one backend's patterns in a graph, and settles overlaps between them.
#pragma once

#include <functional>

#include "bridge/graph_view.hpp"
#include "partition/pattern.hpp"

namespace tenon {

/// Who makes and who reads each value, among the nodes that are part of the graph for now.
struct Links {
  /// In an order that can run.
  std::vector<NodeId> order;
  /// By node: its place in `order`.
  std::vector<int32_t> position;
  /// By value. Being an output of the graph counts as a use.
  std::vector<NodeId> producer;
  std::vector<int32_t> uses;

  /// Fills in the rest from `order`.
  void index(const Graph& graph);
};

/// A backend, ready to be offered nodes.
struct BackendMatcher {
  std::shared_ptr<Backend> instance;
  PatternSet patterns;
  /// The open and compile stages'.
  OptionViewPtr options;
};

/// The most telling reason, for each node, why a backend did not take it.
class Reasons {
 public:
  enum class Rank { None, Form, Operand, Fusion, Type, Check };

  /// Replaces one of the same rank or lower: smaller matches are tried later and say more.
  void note(NodeId node, Rank rank, const std::string& text);
  /// Of the rank Form: the one with the most nodes that did fit stays, and then the first.
  void note_miss(NodeId node, size_t fitted, const std::string& text);
  /// Gives a node the reason of another. False if that has none.
  bool share(NodeId from, NodeId to);
  Rank rank(NodeId node) const { return notes_.contains(node) ? notes_.at(node).rank : Rank::None; }
  std::string why_left(const Graph& graph, NodeId node, const PatternSet& patterns) const;

 private:
  struct Note {
    Rank rank = Rank::None;
    size_t fitted = 0;
    std::string text;
  };

  std::unordered_map<NodeId, Note> notes_;
};

/// The matches that the backend accepts among the nodes that are `offered` (by node id). Those that
/// it takes are no longer offered afterwards. `reasons` may be null. `may_ask` is called before
/// each check, and is false once the backend is lost.
///
/// Only a root's outputs leave a match, and its other nodes all lead to the root, so a match can
/// never close a cycle.
std::vector<Match> take_matches(const Graph& graph, const Links& links,
                                const BackendMatcher& matcher, std::vector<uint8_t>& offered,
                                GraphView& view, Reasons* reasons,
                                const std::function<bool()>& may_ask = {});

/// A match of a graph's only node, if the backend accepts one.
std::optional<Match> match_only_node(const Graph& alone, const BackendMatcher& matcher);

}  // namespace tenon
