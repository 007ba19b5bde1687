// One pass over a graph, in which rules look back from each node and may replace it.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/hash.hpp"
#include "graph/builder.hpp"
#include "graph/rewrites.hpp"
#include "graph/shape_program.hpp"

namespace tenon::rewrites {

class Rewriter;

/// Returns whether it has seen to the node's outputs. It never removes the nodes that it looks
/// through: those die at the end of the pass if nothing else reads them. It learns of the graph
/// only through the Rewriter, so that it can be run again at new shapes. Errors are thrown.
using Rule = bool (*)(Rewriter&, const Node&);
using Nodes = std::vector<const Node*>;

struct PassSettings {
  std::span<const Rule> rules;
  /// Whether the values are inferred. Until then, only a constant has a shape to be trusted.
  bool has_shapes = true;
  /// Folds constants, and drops repeated work. What rules emit always gets this.
  bool folds = false;
  /// For a body, which may never run: a node that fails to fold is kept.
  bool forgives = false;
  uint32_t revision = kRewriteRevision;
  ShapeRecorder* recorder = nullptr;
};

/// What one rule has looked at and done, with the rules that saw to the nodes that it emitted.
struct RuleLog {
  /// An emitted node's output, and the value of an equal node that stands in for it.
  struct Reuse {
    ValueId fresh;
    ValueId earlier;
  };

  NodeId first_new_node = 0;
  ValueId first_new_value = 0;
  std::vector<NodeId> seen;
  /// Each count before it was changed, oldest first.
  std::vector<std::pair<ValueId, int32_t>> reader_counts;
  std::vector<Reuse> reused;
  Effect effect;

  void begin(size_t node_count, size_t value_count);
  void note_node(const Node& node);
  void note_forward(ValueId from, ValueId to);
  /// Run alone, the rule finds no earlier node to reuse, and must still have the same effect.
  void rename_reused(size_t from);
};

class Rewriter {
 public:
  /// `graph` must have no dead nodes, and is left with none.
  static void run(Graph& graph, Evaluator& evaluator, const PassSettings& settings);

  uint32_t revision() const { return settings_.revision; }
  const Value& value(ValueId id) const { return graph_.value(id); }
  /// Null for kNone too.
  ConstantPtr constant(ValueId id) const;
  /// Nothing unless all of it is certain.
  std::optional<Shape> shape(ValueId id) const;
  /// Whether every input and output has a known type and shape.
  bool is_inferred(const Node& node) const;
  /// The node whose first output it is, or null. Pointers to nodes stay valid.
  const Node* producer(ValueId id) const;
  const Node* producer(ValueId id, std::string_view op) const;
  /// Whether one node reads it, once, and it is no output of the graph.
  bool is_private(ValueId id) const { return readers_[id] == 1; }
  int32_t reader_count(ValueId id) const { return id == kNone ? 0 : readers_[id]; }

  /// A new value. References to values do not survive this, nor the calls below.
  ValueId add_constant(ConstantPtr constant, bool per_shape = false);
  /// Adds a node with the origins of `origin`, and offers it to the rules in turn.
  ValueId emit(const Node& origin, std::string op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes = {});
  /// The same, under the name of `node` and in place of its first output. It also stands for those
  /// of `absorbed` that die.
  void replace(const Node& node, std::string op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes = {}, const Nodes& absorbed = {});
  /// Readers of the node's first output get `same` instead.
  void forward(const Node& node, ValueId same);
  /// The producer of `heir` stands for those of `absorbed` that die, and for `origins`.
  void absorb(ValueId heir, const Nodes& absorbed, std::span<const int32_t> origins = {});

 private:
  Rewriter(Graph& graph, Evaluator& evaluator, const PassSettings& settings);

  ValueId add_value();
  void track_new_values();
  void alias(ValueId from, ValueId to);
  void stop_reading(const Node& node);
  void release_unread_constants();
  ValueId introduce(Node node);
  void count_readers(ValueId id, int32_t change);
  void visit(Node node, bool is_emitted);
  bool reuse_earlier(const Node& node);
  bool fold(const Node& node);
  void append(Node node);
  void finish();

  bool apply_recorded(Rule rule, const Node& node);
  void redo(Rule rule, const ShapeStep& step, Effect& effect);
  void note_results(const Node& node) const;

  Graph& graph_;
  GraphBuilder builder_;
  PassSettings settings_;
  std::deque<Node> nodes_;
  /// By value. A count of readers may be too high, never too low.
  std::vector<NodeId> producers_;
  std::vector<ValueId> aliases_;
  std::vector<int32_t> readers_;
  std::vector<ValueId> maybe_unread_;
  std::unordered_map<const Node*, NodeId> heirs_;
  std::unordered_map<Digest, std::vector<ValueId>, DigestHash> computed_;
  /// Set while rules are recorded or run again.
  RuleLog* log_ = nullptr;
  /// When a rule is run again: the nodes before it.
  std::span<const Node> looked_at_;
};

}  // namespace tenon::rewrites
