// A graph while it is being split: which nodes are taken, and which stand as their parts.
#pragma once

#include "partition/matcher.hpp"
#include "partition/regions.hpp"

namespace tenon {

/// Parts are appended to the graph's nodes and kept, so that splitting a node can be undone for one
/// backend and redone for the next at no cost.
class Draft {
 public:
  /// `recorder` may be null.
  Draft(Graph graph, Evaluator& evaluator, ShapeRecorder* recorder);

  const Graph& graph() const { return graph_; }
  const Links& links() const { return links_; }
  size_t given_count() const { return given_count_; }
  /// The given graph's node that this one is, or is a part of.
  NodeId given(NodeId id) const { return states_[id].given; }
  bool is_taken(NodeId id) const { return states_[id].match != kNone; }
  /// The nodes that nobody has taken, in an order that can run.
  std::vector<NodeId> left() const;

  void take(int backend, Match match);
  /// Puts a node's parts in its place. False if it has none.
  bool split(NodeId id);
  /// Makes a node whole again, and frees the parts that were taken, unless those are all of its
  /// parts or do real work. A node's parts are settled before it.
  void settle(NodeId id);
  /// Brings links() up to date after split() and settle().
  void relink();
  /// Back to the given graph, with nothing taken but the host's own nodes.
  void restart();

  /// Once nothing is left.
  Partition finish() &&;

 private:
  struct NodeState {
    NodeId given = kNone;
    NodeId parent = kNone;
    int depth = 0;
    NodeId parts_begin = kNone;
    NodeId parts_end = kNone;
    bool asked_for_parts = false;
    bool is_split = false;
    // Its parts made one of its outputs a constant, which no node may produce.
    bool stays_split = false;
    int match = kNone;
  };

  void make_parts(NodeId id);
  bool add_parts(const Node& whole);
  void append_leaves(NodeId id, std::vector<NodeId>& leaves) const;
  bool is_worth_keeping(const Match& match) const;
  void rejoin(NodeId id);
  void count_dropped_inputs(NodeId id);

  Graph graph_;
  Evaluator& evaluator_;
  ShapeRecorder* recorder_;
  size_t given_count_;
  std::vector<NodeState> states_;
  std::vector<PlacedMatch> matches_;
  Links links_;
};

}  // namespace tenon
