// What a decomposition writes its parts with. Every call may throw.
#pragma once

#include "graph/ops/inference.hpp"

namespace tenon {
class GraphBuilder;
}

namespace tenon::ops {

struct Quantized {
  ValueId steps;
  ValueId scale;
  /// May be kNone.
  ValueId zero_point;
};

class Parts {
 public:
  Parts(GraphBuilder& builder, const Node& node);

  /// The node that is being replaced.
  const Node& node() const { return node_; }
  ValueId input(size_t index) const { return node_.input(index); }
  bool has(size_t index) const { return input(index) != kNone; }
  bool wants(size_t output) const { return node_.output(output) != kNone; }
  /// Copies of those of these attributes that the node has.
  std::vector<Attribute> attributes(std::initializer_list<std::string_view> names) const;

  /// Of any value. A copy, because adding a part moves the graph's values.
  Shape shape(ValueId value) const;
  DType dtype(ValueId value) const;
  /// Null unless the value is constant.
  ConstantPtr constant(ValueId value) const;

  /// A list that is the same at every input shape, such as axes.
  ValueId ints(const Ints& values);
  /// A list that was worked out from shapes.
  ValueId dims(const Ints& values);
  /// A constant that is the same at every input shape.
  ValueId add_constant(ConstantPtr constant);
  ValueId scalar(DType type, double value);
  ValueId scalar_like(ValueId other, double value) { return scalar(dtype(other), value); }

  /// Adds a standard operator, and returns its output.
  ValueId emit(std::string op, std::vector<ValueId> inputs, std::vector<Attribute> attributes = {});
  std::vector<ValueId> emit_many(size_t outputs, std::string op, std::vector<ValueId> inputs,
                                 std::vector<Attribute> attributes = {});
  /// `op` of a value and a number of its type.
  ValueId with_number(std::string op, ValueId value, double number);

  /// These add nothing where they would change nothing.
  ValueId cast(ValueId value, DType type);
  ValueId reshape(ValueId value, const Shape& target);
  ValueId slice(ValueId value, int64_t axis, int64_t start, int64_t end);
  ValueId scaled(ValueId value, double factor);
  /// `addend` may be kNone.
  ValueId plus(ValueId value, ValueId addend);
  /// A 16-bit float as float32, for sums.
  ValueId widened(ValueId value);

  ValueId transpose(ValueId value, Ints perm);
  ValueId concat(std::vector<ValueId> values, int64_t axis);
  /// Keeps the reduced axes.
  ValueId reduce(std::string op, ValueId value, const Ints& axes);
  ValueId filled(DType type, const Shape& target, double value);
  /// 0, 1, ..., as int64 in this shape.
  ValueId iota(const Shape& target);
  /// [batch, length, heads * size] to [batch, heads, length, size], and back.
  ValueId split_heads(ValueId value, int64_t heads);
  ValueId merge_heads(ValueId value);
  /// One element as a scalar, so that its rank does not broadcast. Anything else as it is.
  ValueId plain(ValueId parameter);
  /// Summed in integers, then scaled. `b` may have a scale and a zero point for each column.
  ValueId integer_product(const Quantized& a, const Quantized& b);
  /// For a single scale and zero point.
  ValueId dequantized(const Quantized& value);

  /// Makes `value` the node's output, if that is wanted. `value` may not be used afterwards.
  void finish(size_t output, ValueId value);

 private:
  /// A list for cutting or reshaping `value`. For a weight it does not vary with the input shapes.
  ValueId dims_for(ValueId value, const Ints& values);

  GraphBuilder& builder_;
  Graph& graph_;
  const Node& node_;
  size_t first_node_;
  ValueId first_value_;
};

}  // namespace tenon::ops
