// Operators that only rearrange elements, in whatever type those are held. Most give a view, and no
// step.
#include <algorithm>
#include <array>
#include <tenon/kit/slice.hpp>

#include "operators/bytes.hpp"
#include "operators/normalization.hpp"
#include "steps/byte_elements.hpp"
#include "steps/copy.hpp"

namespace tenon::onednn {
namespace {

void lower_reshape(Builder& builder, Node node) {
  if (lower_reshape_with_norm(builder, node)) return;
  builder.define(node.output(),
                 builder.reshaped(builder.held(node.input(0)), dims_of(node.output())));
}

void lower_transpose(Builder& builder, Node node) {
  const plugin::Span<int64_t> order = node.get_ints("perm");
  builder.define(node.output(), builder.held(node.input(0)).permuted({order.begin(), order.end()}));
}

void lower_expand(Builder& builder, Node node) {
  builder.define(node.output(), builder.held(node.input(0)).broadcast_to(dims_of(node.output())));
}

void lower_split(Builder& builder, Node node) {
  const int64_t axis = node.get_int("axis");
  int64_t first = 0;
  for (const Value part : node.outputs()) {
    builder.define(part, builder.held(node.input(0)).sliced(axis, first, part.dim(axis)));
    first += part.dim(axis);
  }
}

Verdict check_split(Node node) {
  for (const Value part : node.outputs()) {
    if (!part) return decline("a part is omitted");
  }
  return accept();
}

void lower_slice(Builder& builder, Node node) {
  View view = builder.held(node.input(0));
  const Dims order = view.memory_order();
  std::array<kit::SliceRange, kHighestRank> ranges;
  kit::decode_slice(view.dims, integers_of(node.input(1)), integers_of(node.input(2)),
                    integers_of(node.input(3)), integers_of(node.input(4)), ranges.data());
  bool backwards = false;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    view = view.sliced(axis, ranges[axis].first, ranges[axis].count, ranges[axis].step);
    backwards = backwards || ranges[axis].step < 0;
  }
  if (!backwards) return builder.define(node.output(), view);
  const View copy = builder.allocate_like(view.place, view.dims, order);
  emit_copy(builder, view, copy);
  builder.define(node.output(), copy);
}

void lower_gather(Builder& builder, Node node) {
  const View input = builder.held(node.input(0));
  const Value indices = node.input(1);
  const auto axis = static_cast<size_t>(node.get_int("axis"));
  const int64_t size = input.dims[axis];
  int64_t at = indices.is_constant() && indices.size() == 1 ? integer_at(indices, 0) : size;
  if (at < 0) at += size;
  const View picked = at >= 0 && at < size ? input.sliced(axis, at, 1)
                                           : emit_take(builder, input, axis, builder.held(indices));
  builder.define(node.output(), builder.reshaped(picked, dims_of(node.output())));
}

/// The type and the coding to join a Concat's parts in.
Place joined_form(Builder& builder, Node node, Value largest) {
  const Place first = builder.held(largest).place;
  bool same = true;
  bool coded = true;
  for (const Value part : node.inputs()) {
    if (part.size() == 0) continue;
    const Place place = builder.held(part).place;
    same = same && place.dtype == first.dtype && place.coding == first.coding;
    coded = coded && place.coding;
  }
  if (same) return first;
  // Each part can then take the coding that the whole is about to get.
  const Coding next = coding_of(builder.only_reader(node.output()));
  return coded && next && !is_byte(largest.dtype()) ? Place{0, DType::UInt8, 0, next} : Place();
}

void lower_concat(Builder& builder, Node node) {
  const Value output = node.output();
  Value largest = node.input(0);
  for (const Value part : node.inputs()) {
    if (part.size() > largest.size()) largest = part;
  }
  const Place form = joined_form(builder, node, largest);
  const Dims order =
      builder.is_output(output) ? plain_order(output.rank()) : builder.held(largest).memory_order();
  const View result = builder.allocate_like(form, dims_of(output), order);
  const int64_t axis = node.get_int("axis");
  int64_t first = 0;
  for (const Value part : node.inputs()) {
    if (part.size() == 0) continue;
    const View from = form.dtype == DType::Float32 ? builder.view(part) : builder.held(part);
    const View to = result.sliced(axis, first, part.dim(axis));
    if (const uint8_t* table = recoding_table(builder, from.place.coding, form.coding)) {
      emit_look_up(builder, table, from, to);
    } else {
      emit_copy(builder, from, to);
    }
    first += part.dim(axis);
  }
  builder.define(output, result);
}

}  // namespace

Operators movement_operators() {
  Operators all = {{"identity", "Identity", lower_reshape},
                   {"reshape", "Reshape", lower_reshape},
                   {"flatten", "Flatten", lower_reshape},
                   {"squeeze", "Squeeze", lower_reshape},
                   {"unsqueeze", "Unsqueeze", lower_reshape},
                   {"transpose", "Transpose", lower_transpose},
                   {"expand", "Expand", lower_expand},
                   {"split", "Split", lower_split, check_split},
                   {"slice", "Slice", lower_slice, check_constant_lists},
                   {"gather", "Gather", lower_gather},
                   {"concat", "Concat", lower_concat}};
  for (Operator& entry : all) entry.dtypes.insert(entry.dtypes.end(), {DType::Int8, DType::UInt8});
  return all;
}

}  // namespace tenon::onednn
