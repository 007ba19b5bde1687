// Splits a specialised graph between backends.
#pragma once

#include "bridge/graph_view.hpp"
#include "catalog/method_backends.hpp"
#include "graph/builder.hpp"

namespace tenon {

class Logger;

/// The backend of a control-flow node, which the host runs itself, alone in its region.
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
};

struct PartitionRequest {
  /// What a backend is not offered, and why: a node of the given graph, or kNone for all.
  std::vector<Declined> excluded = {};
  /// If not empty, the backend that a stored plan gave each node of the given graph, or kNone.
  /// It is offered the node before any other, and `place` rules are ignored.
  std::vector<int> stored = {};
  bool want_reasons = false;
};

/// One method's. Safe to use from any thread.
class Partitioner {
 public:
  Partitioner() = default;
  Partitioner(const Partitioner&) = delete;
  Partitioner& operator=(const Partitioner&) = delete;
  virtual ~Partitioner() = default;

  /// Parses the backends' patterns and resolves the `place` rules against the model's nodes. The
  /// arguments must outlive the result.
  static Result<std::unique_ptr<Partitioner>> create(const MethodBackends& backends,
                                                     std::span<const SourceNode> source_nodes,
                                                     const Logger& log);

  /// Deterministic. Nodes that no backend takes are listed in one Unsupported error.
  virtual Result<Partition> run(Graph graph, const PartitionRequest& request,
                                Evaluator& evaluator) const = 0;

  /// For folding: a match of the only node of `alone` that the backends' evaluator accepts.
  virtual std::optional<Match> match_for_evaluator(const Graph& alone) const = 0;

  /// The operators of an unspecialised graph, bodies included, that no backend has a pattern for
  /// and that have no parts, as one Unsupported error. Needs no shapes, so a load can ask.
  virtual Status check_operators(const Graph& graph) const = 0;
};

}  // namespace tenon
