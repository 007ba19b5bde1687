// Operators that only move elements. Most are a change of view.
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

/// Which of `size` elements stands at `place`, which may be outside them.
int64_t source_of_padding(std::string_view mode, int64_t place, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = ((place % period) + period) % period;
  return phase < size ? phase : period - phase;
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
    if (part.size() == 0) continue;
    lowering.define(part, x.sliced(axis, start, part.dim(axis)));
    start += part.dim(axis);
  }
}

void lower_concat(Lowering& lowering, const Node& node) {
  const int64_t axis = node.get_int("axis");
  View joined;
  int64_t start = 0;
  for (const Value input : node.inputs()) {
    if (input.size() == 0) continue;
    const View part = lowering.view(input);
    if (!joined) joined = lowering.temporary(lowering.target(node.output()), part.memory_order());
    lowering.elementwise(kCopy, {part}, joined.sliced(axis, start, part.dims[axis]));
    start += part.dims[axis];
  }
  lowering.define(node.output(), joined);
}

void lower_tile(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const View tiled = lowering.temporary(lowering.target(node.output()));
  // Each axis becomes a repeat and a position.
  View repeated = {x.place};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    repeated.dims.insert(repeated.dims.end(), {tiled.dims[axis] / x.dims[axis], x.dims[axis]});
    repeated.strides.insert(repeated.strides.end(), {0, x.strides[axis]});
  }
  lowering.elementwise(kCopy, {repeated}, *tiled.reshaped(repeated.dims));
  lowering.define(node.output(), tiled);
}

void lower_pad(Lowering& lowering, const Node& node) {
  View x = lowering.view(node.input(0));
  const Dims pads = integers_of(node.input(1));
  const Dims axes = listed_axes(node.input(3), x.rank(), x.rank());
  const Dims dims = dims_of(node.output());
  Dims before(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t first = std::max<int64_t>(-pads[i], 0);
    const int64_t count = x.dims[axes[i]] - first + std::min<int64_t>(pads[axes.size() + i], 0);
    require(count > 0, "its pads crop all of an axis");
    x = x.sliced(axes[i], first, count);
    before[axes[i]] = std::max<int64_t>(pads[i], 0);
  }
  const std::string_view mode = node.get_string("mode");
  if (mode == "constant" && x.dims != dims) {
    const View padded = lowering.temporary(lowering.target(node.output()), x.memory_order());
    View inside = padded;
    for (const int64_t axis : axes) inside = inside.sliced(axis, before[axis], x.dims[axis]);
    lowering.elementwise(kCopy, {lowering.view(node.input(2))}, padded);
    lowering.elementwise(kCopy, {x}, inside);
    x = padded;
  }
  for (const int64_t axis : axes) {
    if (x.dims[axis] == dims[axis]) continue;
    Dims picks(dims[axis]);
    for (int64_t i = 0; i < dims[axis]; ++i) {
      picks[i] = source_of_padding(mode, i - before[axis], x.dims[axis]);
    }
    x = take(lowering, x, axis, picks);
  }
  lowering.define(node.output(), x);
}

void lower_trilu(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const auto counting = [&](int64_t count) {
    require(count < (1 << 24), "an axis has 2^24 elements or more");
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0.0F);
    return lowering.table(std::move(numbers), {count}, kInt32);
  };
  const Dims plane(x.dims.end() - 2, x.dims.end());
  const View rows = along_axis(lowering, counting(plane[0]), 0, 2);
  const View diagonals = lowering.compute(kSub, {counting(plane[1]), rows}, {plane, kInt32});
  std::vector<View> sides = {diagonals, lowering.view(node.input(1))};
  if (node.get_int("upper") != 0) std::swap(sides[0], sides[1]);
  const View kept = lowering.compute(kLessOrEqual, sides, {plane, kBool});
  lowering.define(node.output(),
                  lowering.compute(kWhere, {kept, x}, lowering.target(node.output())));
}

}  // namespace tenon::vulkan
