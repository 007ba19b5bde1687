// Operators that only move elements. All but Concat and Pad are a change of view.
#include <algorithm>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

int64_t from_back(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

/// The axes that an optional input lists; by default the first `count`.
Dims listed_axes(Value axes, size_t count, size_t rank) {
  Dims list = axes ? integers_of(axes) : plain_order(count);
  for (int64_t& axis : list) axis = from_back(axis, static_cast<int64_t>(rank));
  return list;
}

}  // namespace

void lower_reshape(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  lowering.define(node.output(), lowering.reshape(x, dims_of(node.output())));
}

void lower_transpose(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  lowering.define(node.output(), x.permuted(node.get_ints("perm").to_vector()));
}

void lower_expand(Lowering& lowering, const Node& node) {
  lowering.define(node.output(), lowering.view(node.input(0)).broadcast_to(dims_of(node.output())));
}

void lower_slice(Lowering& lowering, const Node& node) {
  View x = lowering.view(node.input(0));
  const std::vector<kit::SliceRange> ranges = kit::read_slice(node);
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    x = x.sliced(axis, ranges[axis].first, ranges[axis].count, ranges[axis].step);
  }
  lowering.define(node.output(), x);
}

void lower_split(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const int64_t axis = node.get_int("axis");
  int64_t start = 0;
  for (const Value part : node.outputs()) {
    require(static_cast<bool>(part), "an output is omitted");
    lowering.define(part, x.sliced(axis, start, part.dim(axis)));
    start += part.dim(axis);
  }
}

void lower_gather(Lowering& lowering, const Node& node) {
  const Dims indices = integers_of(node.input(1));
  require(indices.size() == 1, "it has more than one index");
  const View x = lowering.view(node.input(0));
  const int64_t axis = node.get_int("axis");
  const int64_t index = from_back(indices[0], x.dims[axis]);
  require(index >= 0 && index < x.dims[axis], "its index is out of range");
  lowering.define(node.output(),
                  lowering.reshape(x.sliced(axis, index, 1), dims_of(node.output())));
}

void lower_concat(Lowering& lowering, const Node& node) {
  const int64_t axis = node.get_int("axis");
  View joined;
  int64_t start = 0;
  for (const Value input : node.inputs()) {
    if (input.size() == 0) continue;
    const View part = lowering.view(input);
    if (!joined) joined = lowering.temporary(dims_of(node.output()), part.memory_order());
    lowering.elementwise(kCopy, {part}, joined.sliced(axis, start, part.dims[axis]));
    start += part.dims[axis];
  }
  lowering.define(node.output(), joined);
}

void lower_pad(Lowering& lowering, const Node& node) {
  require(node.get_string("mode") == "constant", "its mode is not constant");
  const View x = lowering.view(node.input(0));
  const Dims pads = integers_of(node.input(1));
  require(std::all_of(pads.begin(), pads.end(), [](int64_t pad) { return pad >= 0; }),
          "a pad is negative");
  const Dims axes = listed_axes(node.input(3), x.rank(), x.rank());

  const View padded = lowering.temporary(dims_of(node.output()), x.memory_order());
  View inside = padded;
  for (size_t i = 0; i < axes.size(); ++i)
    inside = inside.sliced(axes[i], pads[i], x.dims[axes[i]]);
  lowering.elementwise(kCopy, {lowering.view(node.input(2))}, padded);
  lowering.elementwise(kCopy, {x}, inside);
  lowering.define(node.output(), padded);
}

}  // namespace tenon::vulkan
