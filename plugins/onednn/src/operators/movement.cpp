// Operators that only rearrange elements. All but Concat give a view, and no step.
#include <algorithm>

#include "operators/operators.hpp"
#include "steps/elementwise.hpp"

namespace tenon::onednn {
namespace {

void lower_reshape(Builder& builder, Node node) {
  builder.define(node.output(),
                 builder.reshaped(builder.view(node.input(0)), dims_of(node.output())));
}

void lower_transpose(Builder& builder, Node node) {
  const View& input = builder.view(node.input(0));
  Dims order = node.get_ints("perm").to_vector();
  if (order.empty()) {
    order = plain_order(input.rank());
    std::reverse(order.begin(), order.end());
  }
  builder.define(node.output(), input.permuted(order));
}

void lower_expand(Builder& builder, Node node) {
  builder.define(node.output(), builder.view(node.input(0)).broadcast_to(dims_of(node.output())));
}

void lower_split(Builder& builder, Node node) {
  const int64_t axis = node.get_int("axis");
  int64_t first = 0;
  for (const Value part : node.outputs()) {
    builder.define(part, builder.view(node.input(0)).sliced(axis, first, part.dim(axis)));
    first += part.dim(axis);
  }
}

Verdict check_split(Node node) {
  for (const Value part : node.outputs()) {
    if (!part) return decline("a part is omitted");
  }
  return accept();
}

Verdict check_slice(Node node) {
  const Dims steps = integers_of(node.input(4));
  const bool backwards = std::any_of(steps.begin(), steps.end(), [](int64_t s) { return s < 0; });
  return backwards ? decline("it steps backwards") : accept();
}

void lower_slice(Builder& builder, Node node) {
  View view = builder.view(node.input(0));
  const Dims starts = integers_of(node.input(1));
  const Dims axes = node.input(3) ? integers_of(node.input(3)) : plain_order(starts.size());
  const Dims steps = node.input(4) ? integers_of(node.input(4)) : Dims(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = axes[i] < 0 ? axes[i] + node.input(0).rank() : axes[i];
    const int64_t first = starts[i] < 0 ? starts[i] + view.dims[axis] : starts[i];
    view = view.sliced(axis, std::max<int64_t>(first, 0), node.output().dim(axis), steps[i]);
  }
  builder.define(node.output(), view);
}

Verdict check_gather(Node node) {
  const Value index = node.input(1);
  if (!index.is_constant() || index.size() != 1) return decline("the index is not one constant");
  const int64_t size = node.input(0).dim(node.get_int("axis"));
  const int64_t at = integers_of(index)[0];
  return at >= -size && at < size ? accept() : decline("the index is out of range");
}

void lower_gather(Builder& builder, Node node) {
  const View& input = builder.view(node.input(0));
  const int64_t axis = node.get_int("axis");
  const int64_t at = integers_of(node.input(1))[0];
  const View slice = input.sliced(axis, at < 0 ? at + input.dims[axis] : at, 1);
  builder.define(node.output(), builder.reshaped(slice, dims_of(node.output())));
}

void lower_concat(Builder& builder, Node node) {
  Value largest = node.input(0);
  for (const Value part : node.inputs()) {
    if (part.size() > largest.size()) largest = part;
  }
  const Value output = node.output();
  const View result = builder.is_output(output)
                          ? builder.allocate(dims_of(output))
                          : builder.allocate(dims_of(output), builder.view(largest).memory_order());
  const int64_t axis = node.get_int("axis");
  int64_t first = 0;
  for (const Value part : node.inputs()) {
    if (part.size() == 0) continue;
    emit_copy(builder, builder.view(part), result.sliced(axis, first, part.dim(axis)));
    first += part.dim(axis);
  }
  builder.define(output, result);
}

}  // namespace

Dims integers_of(Value constant) {
  if (!constant || constant.size() == 0) return {};
  if (constant.dtype() == plugin::DType::Int32) {
    return {constant.data<int32_t>(), constant.data<int32_t>() + constant.size()};
  }
  return {constant.data<int64_t>(), constant.data<int64_t>() + constant.size()};
}

Operators movement_operators() {
  return {{"identity", "Identity", lower_reshape},
          {"reshape", "Reshape", lower_reshape},
          {"flatten", "Flatten", lower_reshape},
          {"squeeze", "Squeeze", lower_reshape},
          {"unsqueeze", "Unsqueeze", lower_reshape},
          {"transpose", "Transpose", lower_transpose},
          {"expand", "Expand", lower_expand},
          {"split", "Split", lower_split, check_split},
          {"slice", "Slice", lower_slice, check_slice},
          {"gather", "Gather", lower_gather, check_gather},
          {"concat", "Concat", lower_concat}};
}

}  // namespace tenon::onednn
