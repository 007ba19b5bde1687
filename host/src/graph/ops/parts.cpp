#include "graph/ops/parts.hpp"

#include <algorithm>

#include "graph/builder.hpp"

namespace tenon::ops {

Parts::Parts(GraphBuilder& builder, const Node& node)
    : builder_(builder),
      graph_(builder.graph()),
      node_(node),
      first_node_(graph_.nodes.size()),
      first_value_(static_cast<ValueId>(graph_.values.size())) {}

std::vector<Attribute> Parts::attributes(std::initializer_list<std::string_view> names) const {
  std::vector<Attribute> copies;
  for (const std::string_view name : names) {
    if (const Attribute* found = node_.find(name)) copies.push_back(*found);
  }
  return copies;
}

Shape Parts::shape(ValueId value) const { return *graph_.value(value).shape; }

DType Parts::dtype(ValueId value) const { return graph_.value(value).dtype; }

ConstantPtr Parts::constant(ValueId value) const { return graph_.value(value).constant; }

ValueId Parts::ints(const Ints& values) { return builder_.ints(values); }

ValueId Parts::dims(const Ints& values) {
  const ValueId list = ints(values);
  graph_.value(list).per_shape = true;
  return list;
}

ValueId Parts::dims_for(ValueId value, const Ints& values) {
  return constant(value) ? ints(values) : dims(values);
}

ValueId Parts::add_constant(ConstantPtr constant) {
  return graph_.add_constant(std::move(constant));
}

ValueId Parts::scalar(DType type, double value) { return builder_.scalar(type, value); }

ValueId Parts::emit(std::string op, std::vector<ValueId> inputs,
                    std::vector<Attribute> attributes) {
  return builder_.emit(node_, std::move(op), std::move(inputs), std::move(attributes));
}

std::vector<ValueId> Parts::emit_many(size_t outputs, std::string op, std::vector<ValueId> inputs,
                                      std::vector<Attribute> attributes) {
  std::vector<ValueId> results(outputs, kNone);
  builder_.emit_many(node_, std::move(op), std::move(inputs), std::move(attributes), results);
  return results;
}

ValueId Parts::with_number(std::string op, ValueId value, double number) {
  return emit(std::move(op), {value, scalar_like(value, number)});
}

ValueId Parts::cast(ValueId value, DType type) {
  if (dtype(value) == type) return value;
  return emit("Cast", {value}, {int_attribute("to", static_cast<int64_t>(type))});
}

ValueId Parts::reshape(ValueId value, const Shape& target) {
  if (shape(value) == target) return value;
  const bool empty = std::ranges::count(target, 0) != 0;
  return emit("Reshape", {value, dims_for(value, target)},
              {int_attribute("allowzero", empty ? 1 : 0)});
}

ValueId Parts::slice(ValueId value, int64_t axis, int64_t start, int64_t end) {
  if (start == 0 && end == shape(value)[axis]) return value;
  return emit("Slice", {value, dims_for(value, {start}), dims_for(value, {end}), ints({axis})});
}

ValueId Parts::scaled(ValueId value, double factor) {
  return factor == 1 ? value : with_number("Mul", value, factor);
}

ValueId Parts::plus(ValueId value, ValueId addend) {
  return addend == kNone ? value : emit("Add", {value, addend});
}

ValueId Parts::widened(ValueId value) {
  return dtype(value) == DType::Float64 ? value : cast(value, DType::Float32);
}

ValueId Parts::transpose(ValueId value, Ints perm) {
  return emit("Transpose", {value}, {ints_attribute("perm", std::move(perm))});
}

ValueId Parts::concat(std::vector<ValueId> values, int64_t axis) {
  if (values.size() == 1) return values[0];
  return emit("Concat", std::move(values), {int_attribute("axis", axis)});
}

ValueId Parts::reduce(std::string op, ValueId value, const Ints& axes) {
  return emit(std::move(op), {value, ints(axes)});
}

ValueId Parts::filled(DType type, const Shape& target, double value) {
  return emit("Expand", {scalar(type, value), dims(target)});
}

ValueId Parts::iota(const Shape& target) {
  const ValueId limit = scalar(DType::Int64, static_cast<double>(product(target)));
  graph_.value(limit).per_shape = true;
  return reshape(emit("Range", {scalar(DType::Int64, 0), limit, scalar(DType::Int64, 1)}), target);
}

ValueId Parts::split_heads(ValueId value, int64_t heads) {
  const Shape packed = shape(value);
  return transpose(reshape(value, {packed[0], packed[1], heads, packed[2] / heads}), {0, 2, 1, 3});
}

ValueId Parts::merge_heads(ValueId value) {
  const Shape apart = shape(value);
  return reshape(transpose(value, {0, 2, 1, 3}), {apart[0], apart[2], apart[1] * apart[3]});
}

ValueId Parts::plain(ValueId parameter) {
  return parameter != kNone && product(shape(parameter)) == 1 ? reshape(parameter, {}) : parameter;
}

ValueId Parts::integer_product(const Quantized& a, const Quantized& b) {
  const ValueId sums = emit("MatMulInteger", {a.steps, b.steps, a.zero_point, b.zero_point});
  const ValueId scale = emit("Mul", {widened(plain(a.scale)), widened(plain(b.scale))});
  return cast(emit("Mul", {cast(sums, dtype(scale)), scale}), dtype(a.scale));
}

ValueId Parts::dequantized(const Quantized& value) {
  return emit("DequantizeLinear", {value.steps, plain(value.scale), plain(value.zero_point)});
}

void Parts::finish(size_t output, ValueId value) {
  if (!wants(output)) return;
  const ValueId own = node_.outputs[output];
  if (const Value& result = graph_.value(value); result.constant) {
    graph_.value(own).set_constant(result.constant);
    graph_.value(own).per_shape = result.per_shape;
  } else if (value < first_value_) {
    builder_.emit(node_, "Identity", {value}, {}, own);
  } else {
    for (Node& part : std::span(graph_.nodes).subspan(first_node_)) {
      std::ranges::replace(part.inputs, value, own);
      std::ranges::replace(part.outputs, value, own);
    }
  }
}

}  // namespace tenon::ops
