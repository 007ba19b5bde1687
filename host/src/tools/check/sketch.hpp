// Draws random graphs that fit a pattern. A recipe proposes one operator's inputs and attributes,
// the operator's shape rule judges them, and a draw that it rejects is thrown away.
#pragma once

#include <random>

#include "graph/ops/table.hpp"
#include "partition/pattern.hpp"
#include "tools/check/choices.hpp"

namespace tenon::check {

/// Where an input's elements lie. Integers are kept within their type.
struct Range {
  double low = -3;
  double high = 3;
  /// If not 0, floats are multiples of this power of two, so that ties and zeros occur. The
  /// operator must then be one whose answer no rounding can move.
  double step = 0;
};

Tensor elements_in(const Range& range, DType dtype, const Shape& shape, std::mt19937& random);

struct Drawing {
  Graph graph;
  /// One for each of the graph's inputs.
  std::vector<Range> ranges;
  /// With every choice that was made.
  Origin origin;
};

/// The pattern's operators that cannot be drawn: those with no shape rule, those of strings, and
/// those whose answers are random.
std::vector<std::string> foreign_operators(const Pattern& pattern);

/// The operators that fit a wildcard, and that can be drawn.
std::vector<OperatorName> operators_fitting(const OperatorName& wildcard);

/// Every node is inferred, and the outputs are the last one's. `random` is as for Chooser.
Result<Drawing> draw(const Pattern& pattern, const Origin& origin, std::mt19937* random);
Result<Drawing> draw(const Pattern& pattern, DType dtype, std::mt19937& random);

class Artist;

/// One node, as a recipe sees it. Any call may throw, which ends the draw.
class Sketch {
 public:
  Sketch(Artist& artist, const Term& term, const ops::Operator& op, Shape hint, DType dtype);

  bool is(std::string_view op) const { return node_.op == op; }

  /// From `low` to `high`, both included. The caller's line tells one choice from another.
  int64_t between(int64_t low, int64_t high, int line = __builtin_LINE());
  bool chance(double probability, int line = __builtin_LINE());
  template <class T>
  T one_of(std::initializer_list<T> choices, int line = __builtin_LINE()) {
    return choices.begin()[between(0, std::ssize(choices) - 1, line)];
  }
  /// What the node's reader would like its shape to be.
  const Shape& hint() const { return hint_; }
  /// The hint if its rank is in this range, and else a random shape.
  Shape shape(int64_t least_rank = 0, int64_t most_rank = 5);
  /// The type that the reader would like.
  DType wanted_dtype() const { return wanted_dtype_; }
  /// Whether the type that the reader would like has negative numbers.
  bool has_signed_type() const;
  /// Where zero points lie: at 0, near it, or anywhere in their type.
  Range zero_points();
  /// A shape that broadcasts to `full`, often `full` itself.
  Shape broadcast_to(Shape full);
  /// Distinct axes, in no order; at least one if the rank allows.
  std::vector<int64_t> some_axes(size_t rank);

  /// Whether to give an optional input: always if the pattern needs it.
  bool wants(size_t index);
  /// Whether the pattern has an operator there, whose shape may not be the one proposed.
  bool is_computed(size_t index) const;
  size_t listed_inputs() const { return term_.inputs.size(); }

  /// Returns the shape that the input got. Its type follows from the operator's unless it is given.
  Shape input(size_t index, const Shape& proposed, Range range = {},
              DType dtype = DType::Undefined);
  void optional(size_t index, const Shape& proposed, Range range = {}) {
    if (wants(index)) input(index, proposed, range);
  }
  /// Gives an earlier input again, if the pattern and the types allow it.
  bool repeat(size_t index, size_t earlier);
  /// A constant with exactly these elements.
  void literal(size_t index, const Shape& shape, const std::vector<double>& elements);
  void list(size_t index, const std::vector<int64_t>& elements);
  DType dtype(size_t index) const;

  /// Attributes that a recipe does not set are drawn at random, or left to their defaults.
  void set(Attribute attribute) { node_.set(std::move(attribute)); }
  void set(std::string name, int64_t value) { set(int_attribute(std::move(name), value)); }
  /// Sets "axis" to one of the shape's, and returns it.
  size_t axis(const Shape& of);
  void outputs(size_t count) { output_count_ = count; }

  /// Adds the node, and returns its first output.
  ValueId finish() &&;

 private:
  const Term* term_at(size_t index) const;
  DType choose_dtype(size_t index);
  void connect(size_t index, ValueId value);
  void vary_attributes();

  Artist& artist_;
  const Term& term_;
  const ops::Operator& op_;
  Shape hint_;
  DType wanted_dtype_;
  bool swapped_;
  Node node_;
  size_t output_count_ = 0;
};

using Recipe = void (*)(Sketch&);

struct RecipeRow {
  /// Operator names, separated by spaces.
  std::string_view names;
  Recipe recipe;
};

std::vector<RecipeRow> arithmetic_recipes();
std::vector<RecipeRow> classical_recipes();
std::vector<RecipeRow> layout_recipes();
std::vector<RecipeRow> microsoft_recipes();
std::vector<RecipeRow> network_recipes();
std::vector<RecipeRow> sequence_recipes();

/// For an operator with no row: every input has one shape, or broadcasts to it.
void elementwise_recipe(Sketch& sketch, size_t inputs, Range first = {}, Range others = {});

}  // namespace tenon::check
