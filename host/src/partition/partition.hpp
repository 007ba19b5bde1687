// Splits a specialised graph between backends.
#pragma once

#include "bridge/graph_view.hpp"
#include "catalog/method_backends.hpp"
#include "graph/builder.hpp"
#include "partition/matcher.hpp"
#include "partition/place_rules.hpp"

namespace tenon {

class ShapeRecorder;

/// Marks a Slice that the host runs; see Routine::may_slice_on_host.
inline constexpr std::string_view kSliceOnHost = "tenon_on_host";
/// Whether the host runs the node itself, alone in its region.
bool is_host_step(const Node& node);
/// The backend of such a region.
inline constexpr int kHostRuns = -1;

struct Region {
  /// An index into the method's backends, or kHostRuns.
  int backend = kHostRuns;
  /// In an order that can run.
  std::vector<Match> matches;
  /// What later regions or the graph's outputs use, and every value whose shape depends on data.
  std::vector<ValueId> outputs;
};

/// Why a backend left a node of the graph that was given.
struct Declined {
  NodeId node = kNone;
  int backend = 0;
  std::string reason;
};

struct Partition {
  /// The given graph, with decomposed nodes replaced by their parts. Its value ids still hold.
  Graph graph;
  /// For each of its nodes, the given graph's node that it is, or is a part of.
  std::vector<NodeId> given_node;
  /// In an order that can run.
  std::vector<Region> regions;
  /// Only if the request asked for reasons.
  std::vector<Declined> declined;
  /// False if a backend was asked whose answer may depend on the shapes.
  bool holds_at_any_shape = false;
};

struct PartitionRequest {
  /// What a backend is not offered, and why: a node of the given graph, or kNone for all.
  std::vector<Declined> excluded = {};
  /// If not empty, the backend that a stored plan gave each node of the given graph, or kNone.
  /// It is offered the node before any other, and `place` rules are ignored.
  std::vector<int> stored = {};
  bool want_reasons = false;
  /// Is told of each node that is split into parts. May be null.
  ShapeRecorder* recorder = nullptr;
};

/// What does not change from one graph of a method to the next.
struct PartitionSetup {
  const MethodBackends& backends;
  /// One for each backend; empty for one whose patterns do not parse.
  std::vector<std::optional<BackendMatcher>> matchers;
  PlaceRules rules;
};

/// One method's. Safe to use from any thread. Every function throws on failure.
class Partitioner {
 public:
  /// Parses the backends' patterns and resolves the `place` rules against the model's nodes. The
  /// backends and the log must outlive it.
  Partitioner(const MethodBackends& backends, std::span<const SourceNode> source_nodes,
              const Logger& log);

  /// Deterministic. Nodes that no backend takes are listed in one Unsupported error.
  Partition run(Graph graph, const PartitionRequest& request, Evaluator& evaluator) const;

  /// For folding: a match of the only node of `alone` that the evaluator accepts.
  std::optional<Match> match_for_evaluator(const Graph& alone) const;

  /// Lists in one Unsupported error the operators of an unspecialised graph, bodies included, that
  /// no backend has a pattern for and that have no parts. Needs no shapes, so a load can ask.
  void check_operators(const Graph& graph) const;

 private:
  bool may_be_served(const Graph& graph, const Node& node) const;
  void find_unserved(const Graph& graph,
                     std::vector<std::pair<const Node*, std::string>>& unserved) const;
  std::string why_unserved(std::string_view obstacle) const;

  PartitionSetup setup_;
  std::optional<BackendMatcher> evaluator_;
};

}  // namespace tenon
