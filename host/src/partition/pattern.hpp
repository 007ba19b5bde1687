// The patterns that a backend registers, parsed. The grammar is at TenonPattern in plugin_abi.h.
#pragma once

#include <unordered_map>

#include "bridge/backend.hpp"
#include "graph/graph.hpp"

namespace tenon {

/// In place of an operator's name, or of a domain other than ONNX's own.
inline constexpr std::string_view kAnyName = "*";

struct OperatorName {
  std::string domain;
  std::string op;
  /// 0 if the pattern names none.
  int64_t version = 0;

  bool matches(const Node& node) const;
};

/// A node if it has operators, else an operand.
struct Term {
  std::vector<OperatorName> operators = {};
  /// Indices into the pattern's terms.
  std::vector<int> inputs = {};
  /// An index into the pattern's names, or kNone.
  int name = kNone;
  bool optional = false;
  bool commutative = false;
  bool constant = false;

  bool is_node() const { return !operators.empty(); }
  /// Whether the node has one of its operators.
  bool fits(const Node& node) const;
};

struct Pattern {
  PatternSpec spec;
  /// The first is the outermost.
  std::vector<Term> terms = {};
  std::vector<std::string> names = {};

  /// Whether it is one node of any operator.
  bool is_wildcard() const { return terms[0].operators[0].op == kAnyName; }
};

/// Errors name the column.
Result<Pattern> parse_pattern(PatternSpec spec);

/// One backend's patterns, in the order of registration.
class PatternSet {
 public:
  /// Errors name the backend, the pattern and the column, a line for each faulty pattern.
  static Result<PatternSet> parse(std::string_view backend_id, std::span<const PatternSpec> specs);

  /// The same patterns at the same indices, of which only this one is ever matched.
  PatternSet only(size_t index) const;

  const std::vector<Pattern>& patterns() const { return patterns_; }
  /// "onednn.conv".
  std::string full_name(size_t index) const;
  /// The patterns of which a node of this operator name could be the root.
  std::span<const size_t> rooted_at(const std::string& op) const;
  /// The patterns in which this node's operator appears anywhere.
  std::vector<size_t> mentioning(const Node& node) const;

 private:
  using Index = std::unordered_map<std::string, std::vector<size_t>>;

  void add(Pattern pattern);
  static std::span<const size_t> look_up(const Index& index, const std::string& op);

  std::string backend_id_;
  std::vector<Pattern> patterns_;
  Index by_root_;
  Index by_any_;
};

}  // namespace tenon
