// Operators that rearrange, join, cut or repeat tensors in a way that their shapes alone decide.
#include <algorithm>
#include <tenon/kit/slice.hpp>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

void infer_reshape(Inference& op) {
  Shape target = op.ints(1);
  const auto refuse = [&](std::string_view why) {
    fail("cannot reshape {} to {}: {}", shape_text(op.shape(0)), list_text(op.ints(1)), why);
  };
  const bool zero_copies = op.node().get_int("allowzero") == 0;
  int64_t* rest = nullptr;
  int64_t known = 1;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    int64_t& dim = target[axis];
    if (dim < -1) refuse("a dimension is below -1");
    if (dim == -1) {
      if (rest != nullptr) refuse("only one dimension may be -1");
      rest = &dim;
      continue;
    }
    if (dim == 0 && zero_copies) {
      if (axis >= op.shape(0).size()) refuse("a 0 has no dimension to copy");
      dim = op.shape(0)[axis];
    }
    known = checked_mul(known, dim);
  }
  if (rest != nullptr) {
    if (known == 0) refuse("beside a 0, the -1 could be anything");
    *rest = op.count(0) / known;
    known *= *rest;
  }
  if (known != op.count(0)) refuse("the numbers of elements differ");
  op.output(0, std::move(target));
}

void infer_flatten(Inference& op) {
  const int64_t rank = op.rank(0);
  const int64_t axis = op.node().get_int("axis") == rank ? rank : op.axis(rank);
  const Dims dims = op.shape(0);
  op.output(0, {product(dims.first(axis)), product(dims.subspan(axis))});
}

void infer_squeeze(Inference& op) {
  const Shape& input = op.shape(0);
  const Ints axes = resolve_axes(op.ints(1), op.rank(0));
  Shape shape;
  for (int64_t axis = 0; axis < op.rank(0); ++axis) {
    const bool dropped = axes.empty() ? input[axis] == 1 : std::ranges::count(axes, axis) != 0;
    if (!dropped) {
      shape.push_back(input[axis]);
    } else if (input[axis] != 1) {
      fail("cannot squeeze axis {} of {}: its size is not 1", axis, shape_text(input));
    }
  }
  op.output(0, std::move(shape));
}

void infer_unsqueeze(Inference& op) {
  Ints axes = resolve_axes(op.ints(1), op.rank(0) + op.count(1));
  std::ranges::sort(axes);
  Shape shape = op.shape(0);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  op.output(0, std::move(shape));
}

void infer_transpose(Inference& op) {
  const int64_t rank = op.rank(0);
  Ints perm = resolve_axes(op.node().get_ints("perm"), rank);
  if (perm.empty()) {
    perm = counting(0, rank);
    std::ranges::reverse(perm);
  }
  if (std::ssize(perm) != rank) fail("perm {} does not suit rank {}", list_text(perm), rank);
  Shape shape;
  shape.reserve(perm.size());
  for (const int64_t axis : perm) shape.push_back(op.shape(0)[axis]);
  op.set(ints_attribute("perm", std::move(perm)));
  op.output(0, std::move(shape));
}

// Like ONNX Runtime and PyTorch, leaves out the empty inputs whose shapes do not fit the others'.
void drop_unfit_empty_inputs(Inference& op) {
  size_t model = 0;
  while (model < op.input_count() && op.count(model) == 0) ++model;
  if (model == op.input_count()) model = 0;
  const Shape& shape = op.shape(model);
  const int64_t axis = resolve_axis(op.node().get_int("axis"), op.rank(model));
  const auto fits = [&](size_t input) {
    if (op.count(input) != 0) return true;
    Shape own = op.shape(input);
    if (own.size() == shape.size()) own[axis] = shape[axis];
    return own == shape;
  };
  std::vector<ValueId>& inputs = op.node().inputs;
  size_t kept = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (fits(i)) inputs[kept++] = inputs[i];
  }
  inputs.resize(kept);
}

void infer_concat(Inference& op) {
  drop_unfit_empty_inputs(op);
  const int64_t axis = op.axis(op.rank(0));
  Shape shape = op.shape(0);
  int64_t total = 0;
  for (size_t i = 0; i < op.input_count(); ++i) {
    op.expect_rank(i, op.rank(0));
    shape[axis] = op.shape(i)[axis];
    op.expect_shape(i, shape);
    total = checked_add(total, shape[axis]);
  }
  shape[axis] = total;
  op.output(0, std::move(shape));
}

// Equal parts, of which the last may be smaller.
Ints even_split(int64_t size, int64_t count) {
  Ints sizes(count, ceil_div(size, count));
  sizes.back() = size - (sizes[0] * (count - 1));
  if (sizes.back() < 0) fail("cannot split a dimension of {} into {} parts", size, count);
  return sizes;
}

void infer_split(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  const int64_t count = std::ssize(op.node().outputs);
  Shape shape = op.shape(0);
  if (const int64_t stated = op.node().get_int("num_outputs", count); stated != count) {
    fail("attribute \"num_outputs\" is {}, but there are {}", stated, counted(count, "output"));
  }
  Ints sizes = op.ints(1);
  if (sizes.empty()) {
    sizes = even_split(shape[axis], count);
    op.omit(1);
    op.set(int_attribute("num_outputs", count));
  }
  int64_t total = 0;
  for (const int64_t size : sizes) total = checked_add(total, size);
  if (std::ssize(sizes) != count || total != shape[axis] || std::ranges::min(sizes) < 0) {
    fail("sizes {} do not split a dimension of {} into {}", list_text(sizes), shape[axis],
         counted(count, "output"));
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    shape[axis] = sizes[i];
    op.output(i, shape);
  }
}

void infer_slice(Inference& op) {
  const Ints starts = op.ints(1);
  const Ints ends = op.ints(2);
  const Ints axes =
      resolve_axes(op.has(3) ? op.ints(3) : counting(0, std::ssize(starts)), op.rank(0));
  const Ints steps = op.has(4) ? op.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts {}, ends {}, axes {} and steps {} differ in length", list_text(starts),
         list_text(ends), list_text(axes), list_text(steps));
  }
  Shape shape = op.shape(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail("a step is 0");
    shape[axes[i]] = kit::slice_range(shape[axes[i]], starts[i], ends[i], steps[i]).count;
  }
  op.output(0, std::move(shape));
}

void infer_expand(Inference& op) { op.output(0, broadcast(op.shape(0), op.ints(1))); }

void infer_tile(Inference& op) {
  op.expect_shape(1, {op.rank(0)});
  Shape shape = op.ints(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) fail("repeats {} has a negative count", list_text(op.ints(1)));
    shape[axis] = checked_mul(shape[axis], op.shape(0)[axis]);
  }
  op.output(0, std::move(shape));
}

void infer_pad(Inference& op) {
  const Ints axes = op.has(3) ? resolve_axes(op.ints(3), op.rank(0)) : counting(0, op.rank(0));
  op.expect_shape(1, {2 * std::ssize(axes)});
  op.expect_optional_element(2);
  const Ints pads = op.ints(1);
  const bool copies_data = op.node().get_string("mode") != "constant";
  Shape shape = op.shape(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t& dim = shape[axes[i]];
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    const int64_t kept =
        checked_add(dim + std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    dim = checked_add(checked_add(dim, before), after);
    if ((copies_data ? kept : dim) < 0) {
      fail("pads {} remove more than axis {} holds", list_text(pads), axes[i]);
    }
    if (copies_data && kept == 0 && dim > 0) {
      fail("axis {} is empty, so only mode \"constant\" can pad it", axes[i]);
    }
  }
  op.output(0, std::move(shape));
}

void infer_center_crop_pad(Inference& op) {
  const Ints axes = op.axes(op.rank(0));
  op.expect_shape(1, {std::ssize(axes)});
  const Ints sizes = op.ints(1);
  Shape shape = op.shape(0);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  op.output(0, std::move(shape));
}

bool center_crop_pad_parts(Parts& parts) {
  ValueId x = parts.input(0);
  const Shape from = parts.shape(x);
  const Shape to = parts.shape(parts.node().outputs[0]);
  Ints pads(2 * from.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t growth = to[axis] - from[axis];
    if (growth < 0) {
      x = parts.slice(x, static_cast<int64_t>(axis), -growth / 2, (-growth / 2) + to[axis]);
    } else {
      pads[axis] = growth / 2;
      pads[from.size() + axis] = growth - pads[axis];
    }
  }
  parts.finish(0, parts.shape(x) == to ? x : parts.emit("Pad", {x, parts.dims(pads)}));
  return true;
}

void infer_depth_to_space(Inference& op) {
  op.expect_rank(0, 4);
  const Shape& x = op.shape(0);
  const int64_t block = op.positive("blocksize");
  const int64_t area = checked_mul(block, block);
  if (x[1] % area != 0) fail("{} channels do not fill blocks of {} by {}", x[1], block, block);
  op.output(0, {x[0], x[1] / area, checked_mul(x[2], block), checked_mul(x[3], block)});
}

bool depth_to_space_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const Shape from = parts.shape(x);
  const Shape to = parts.shape(parts.node().outputs[0]);
  const int64_t block = parts.node().get_int("blocksize");
  const ValueId blocks =
      parts.node().get_string("mode") == "DCR"
          ? parts.transpose(parts.reshape(x, {from[0], block, block, to[1], from[2], from[3]}),
                            {0, 3, 4, 1, 5, 2})
          : parts.transpose(parts.reshape(x, {from[0], to[1], block, block, from[2], from[3]}),
                            {0, 1, 4, 2, 5, 3});
  parts.finish(0, parts.reshape(blocks, to));
  return true;
}

void infer_space_to_depth(Inference& op) {
  op.expect_rank(0, 4);
  const Shape& x = op.shape(0);
  const int64_t block = op.positive("blocksize");
  if (x[2] % block != 0 || x[3] % block != 0) {
    fail("an image of {} by {} does not divide into blocks of {}", x[2], x[3], block);
  }
  op.output(0, {x[0], checked_mul(x[1], checked_mul(block, block)), x[2] / block, x[3] / block});
}

bool space_to_depth_parts(Parts& parts) {
  const Shape from = parts.shape(parts.input(0));
  const Shape to = parts.shape(parts.node().outputs[0]);
  const int64_t block = parts.node().get_int("blocksize");
  const ValueId blocks =
      parts.reshape(parts.input(0), {from[0], from[1], to[2], block, to[3], block});
  parts.finish(0, parts.reshape(parts.transpose(blocks, {0, 3, 5, 1, 2, 4}), to));
  return true;
}

}  // namespace

Rows layout_rows() {
  return {
      {"Identity", "input:any -> output; moves", "", like_input},
      {"Reshape", "data:any $shape:int64 -> reshaped; reshapes", "allowzero:flag=0", infer_reshape},
      {"Flatten", "input:any -> output; reshapes", "axis:int=1", infer_flatten},
      {"Squeeze", "data:any $axes?:int64 -> squeezed; reshapes", "", infer_squeeze},
      {"Unsqueeze", "data:any $axes:int64 -> expanded; reshapes", "", infer_unsqueeze},
      {"Transpose", "data:any -> transposed; moves", "perm:ints", infer_transpose},
      {"Concat", "inputs*:any -> output; moves", "axis:int!", infer_concat},
      {"Split", "input:any $split?:int64 -> outputs*; moves", "axis:int=0 num_outputs:int",
       infer_split},
      {"Slice", "data:any $starts:index $ends:index $axes?:index $steps?:index -> output; moves",
       "", infer_slice},
      {"Expand", "input:any $shape:int64 -> output; moves", "", infer_expand},
      {"Tile", "input:any $repeats:int64 -> output; moves", "", infer_tile},
      {"Pad", "data:any $pads:int64 constant_value?:data $axes?:index -> output",
       "mode:string=constant|reflect|edge|wrap", infer_pad},
      {"CenterCropPad", "input:any $shape:index -> output", "axes:ints", infer_center_crop_pad,
       center_crop_pad_parts},
      {"DepthToSpace", "input:any -> output; moves", "blocksize:int! mode:string=DCR|CRD",
       infer_depth_to_space, depth_to_space_parts},
      {"SpaceToDepth", "input:any -> output; moves", "blocksize:int!", infer_space_to_depth,
       space_to_depth_parts},
  };
}

}  // namespace tenon::ops
