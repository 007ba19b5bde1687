// Operators that slide a window: convolutions and pools.
#include <algorithm>
#include <tenon/kit/window.hpp>
#include <utility>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// Small enough that a kernel times a dilation, plus a dimension and its pads, fits 64 bits.
constexpr int64_t kMaxWindowValue = INT32_MAX;

void check_window_values(std::string_view what, Dims values, size_t count, int64_t least) {
  if (values.size() != count) {
    fail("{} is {}; expected {}", what, list_text(values), counted(count, "value"));
  }
  for (const int64_t value : values) {
    if (value < least || value > kMaxWindowValue) {
      fail("{} is {}; each must be from {} to {}", what, list_text(values), least, kMaxWindowValue);
    }
  }
}

using Window = kit::Window<>;

// Reads and checks the node's attributes, but for auto_pad.
Window checked_window(const Inference& op, Dims kernel) {
  const auto check = [&](std::string_view attribute, size_t count, int64_t least) {
    const Dims given = op.node().get_ints(attribute);
    if (!given.empty()) check_window_values(attribute, given, count, least);
  };
  check("strides", kernel.size(), 1);
  check("dilations", kernel.size(), 1);
  check("pads", 2 * kernel.size(), 0);
  check_window_values("the kernel's shape", kernel, kernel.size(), 1);
  return kit::read_window(op.node(), kernel);
}

Ints pads_of(const Window& window) { return joined(window.before, window.after); }

// How many times it fits along each axis, which must be once at least.
Shape window_positions(const Window& window, Dims sizes) {
  Shape counts(window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    counts[axis] = window.positions(axis, sizes[axis]);
    if (counts[axis] == 0) {
      fail("a window of {} does not fit spatial axis {}, which is {} with its padding",
           window.extent(axis), axis, sizes[axis] + window.before[axis] + window.after[axis]);
    }
  }
  return counts;
}

Dims spatial(const Shape& shape) { return Dims(shape).subspan(2); }

void share_padding(Window& window, size_t axis, int64_t total, bool extra_at_end) {
  const int64_t half = total >> 1;  // rounds down, below 0 too
  window.before[axis] = extra_at_end ? half : total - half;
  window.after[axis] = total - window.before[axis];
}

void resolve_auto_pad(Inference& op, Window& window, Dims sizes) {
  const std::string_view mode = op.node().get_string("auto_pad", "NOTSET");
  if (mode == "NOTSET") return;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t reach = ((ceil_div(sizes[axis], stride) - 1) * stride) + window.extent(axis);
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(reach - sizes[axis], 0);
    share_padding(window, axis, total, mode == "SAME_UPPER");
  }
  if (mode != "VALID" && op.node().get_int("ceil_mode") != 0) op.set(int_attribute("ceil_mode", 0));
}

void store_window(Inference& op, Window window) {
  Ints pads = pads_of(window);
  check_window_values("the padding", pads, 2 * window.rank(), 0);
  op.set(ints_attribute("kernel_shape", std::move(window.kernel)));
  op.set(ints_attribute("strides", std::move(window.strides)));
  op.set(ints_attribute("dilations", std::move(window.dilations)));
  op.set(ints_attribute("pads", std::move(pads)));
  if (op.node().get_string("auto_pad", "NOTSET") != "NOTSET") {
    op.set(string_attribute("auto_pad", "NOTSET"));
  }
}

const Shape& checked_weights(const Inference& op, size_t weights) {
  op.expect_min_rank(0, 3);
  op.expect_rank(weights, op.rank(0));
  return op.shape(weights);
}

Window window_of_weights(const Inference& op, const Shape& weights) {
  const Dims kernel = spatial(weights);
  const Dims stated = op.node().get_ints("kernel_shape");
  if (!stated.empty() && !std::ranges::equal(stated, kernel)) {
    fail("kernel_shape is {}, but the weights have shape {}", list_text(stated),
         shape_text(weights));
  }
  return checked_window(op, kernel);
}

Window window_of_pool(const Inference& op) {
  op.expect_min_rank(0, 3);
  const Dims kernel = op.node().get_ints("kernel_shape");
  check_window_values("kernel_shape", kernel, op.shape(0).size() - 2, 1);
  return checked_window(op, kernel);
}

void infer_conv(Inference& op) {
  Shape shape = convolution_shape(op, op.shape(0), 1);
  op.expect_shape(2, {shape[1]});
  op.output(0, std::move(shape));
}

void infer_deform_conv(Inference& op) {
  const Shape shape = convolution_shape(op, op.shape(0), 1);
  const int64_t groups = op.positive("offset_group");
  if (op.shape(0)[1] % groups != 0) {
    fail("{} channels do not divide into {} offset groups", op.shape(0)[1], groups);
  }
  Shape per_tap = shape;
  per_tap[1] = checked_mul(groups, product(spatial(op.shape(1))));
  op.expect_shape(4, per_tap);
  per_tap[1] = checked_mul(per_tap[1], op.rank(0) - 2);
  op.expect_shape(2, per_tap);
  op.expect_shape(3, {shape[1]});
  op.output(0, shape);
}

// The length that `size` positions of the window cover, before the pads are taken off.
int64_t covered_length(const Window& window, size_t axis, int64_t size) {
  if (size == 0) fail("spatial axis {} is empty", axis);
  return checked_add(checked_mul(size - 1, window.strides[axis]), window.extent(axis));
}

int64_t without_pads(const Window& window, size_t axis, int64_t length) {
  const int64_t left = length - window.before[axis] - window.after[axis];
  if (left < 1) fail("pads {} leave nothing of spatial axis {}", list_text(pads_of(window)), axis);
  return left;
}

void infer_conv_transpose(Inference& op) {
  Window window = window_of_weights(op, checked_weights(op, 1));
  const Shape& x = op.shape(0);
  const Shape& w = op.shape(1);
  const int64_t groups = op.positive("group");
  if (x[1] != w[0] || x[1] % groups != 0) {
    fail("an input of shape {} does not suit weights of shape {} in {}", shape_text(x),
         shape_text(w), counted(groups, "group"));
  }
  const auto list_or_zeros = [&](std::string_view attribute) {
    const Dims given = op.node().get_ints(attribute);
    Ints values = given.empty() ? Ints(window.rank()) : Ints(given.begin(), given.end());
    check_window_values(attribute, values, window.rank(), 0);
    return values;
  };
  Ints extra = list_or_zeros("output_padding");
  Ints margins = list_or_zeros("margins");
  Dims wanted = op.node().get_ints("output_shape");
  if (wanted.size() == x.size()) wanted = wanted.subspan(2);
  if (!wanted.empty()) check_window_values("output_shape", wanted, window.rank(), 1);
  const std::string_view mode = op.node().get_string("auto_pad");
  Shape shape = {x[0], checked_mul(w[1], groups)};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = x[2 + axis];
    int64_t length = checked_add(covered_length(window, axis, size), extra[axis]);
    if (!wanted.empty()) {
      // What the window does not reach is added at the end, like output_padding.
      extra[axis] += std::max<int64_t>(wanted[axis] - length, 0);
      length = std::max(length, wanted[axis]);
      share_padding(window, axis, length - wanted[axis], mode == "SAME_UPPER");
    } else if (mode != "NOTSET") {
      const int64_t excess = length - checked_mul(size, window.strides[axis]);
      share_padding(window, axis, mode == "VALID" ? 0 : excess, mode == "SAME_UPPER");
      if (window.before[axis] < 0) margins[axis] = -std::exchange(window.before[axis], 0);
      if (window.after[axis] < 0) {
        extra[axis] -= window.after[axis];
        length -= std::exchange(window.after[axis], 0);
      }
    }
    shape.push_back(checked_add(without_pads(window, axis, length), margins[axis]));
  }
  // A stride wider than the kernel leaves margins that no pad can say, since none is negative.
  if (std::ranges::max(margins) > 0) {
    op.node().domain = kPartsDomain;
    op.set(ints_attribute("margins", std::move(margins)));
  }
  op.expect_shape(2, {shape[1]});
  op.node().erase("output_shape");
  op.set(ints_attribute("output_padding", std::move(extra)));
  store_window(op, std::move(window));
  op.output(0, std::move(shape));
}

bool conv_transpose_with_margins(Parts& parts) {
  const ValueId inside = parts.emit("ConvTranspose", {parts.input(0), parts.input(1)},
                                    parts.attributes({"kernel_shape", "strides", "dilations",
                                                      "pads", "group", "output_padding"}));
  const size_t rank = parts.shape(inside).size();
  Ints pads = joined(Ints(2), parts.node().get_ints("margins"));
  pads.resize(2 * rank);
  Shape channels(rank - 1, 1);
  channels[0] = parts.shape(inside)[1];
  const ValueId bias = parts.has(2) ? parts.reshape(parts.input(2), channels) : kNone;
  parts.finish(0, parts.plus(parts.emit("Pad", {inside, parts.ints(pads)}), bias));
  return true;
}

void infer_pool(Inference& op) {
  const Shape shape = pool_shape(op, op.shape(0));
  op.output(0, shape);
  op.output(1, shape, DType::Int64);
}

void infer_lp_pool(Inference& op) {
  op.positive("p");
  infer_pool(op);
}

void infer_global_pool(Inference& op) {
  op.expect_min_rank(0, 2);
  Shape shape = op.shape(0);
  std::fill(shape.begin() + 2, shape.end(), 1);
  op.output(0, std::move(shape));
}

void infer_global_lp_pool(Inference& op) {
  op.positive("p");
  infer_global_pool(op);
}

void infer_max_unpool(Inference& op) {
  Window window = window_of_pool(op);
  op.expect_shape(1, op.shape(0));
  Shape shape = op.shape(0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    shape[2 + axis] = without_pads(window, axis, covered_length(window, axis, shape[2 + axis]));
  }
  if (op.has(2)) {
    op.expect_shape(2, {op.rank(0)});
    const Shape wanted = op.ints(2);
    if (wanted[0] != shape[0] || wanted[1] != shape[1]) {
      fail("output_shape {} has not the batch and channels of {}", list_text(wanted),
           shape_text(op.shape(0)));
    }
    shape = wanted;
  }
  store_window(op, std::move(window));
  op.node().erase("dilations");
  op.output(0, std::move(shape));
}

void infer_col2im(Inference& op) {
  op.expect_rank(0, 3);
  const Ints image = op.ints(1);
  if (image.empty()) fail("image_shape is empty");
  check_window_values("image_shape", image, image.size(), 1);
  op.expect_shape(2, {std::ssize(image)});
  Window window = checked_window(op, op.ints(2));
  const Shape& x = op.shape(0);
  const int64_t taps = product(window.kernel);
  const int64_t blocks = product(window_positions(window, image));
  if (x[1] % taps != 0 || x[2] != blocks) {
    fail("an input of shape {} does not hold {} of shape {}", shape_text(x),
         counted(blocks, "block"), list_text(window.kernel));
  }
  store_window(op, std::move(window));
  op.node().erase("kernel_shape");
  op.output(0, joined(Shape{x[0], x[1] / taps}, image));
}

}  // namespace

Shape pool_shape(Inference& op, const Shape& x) {
  Window window = window_of_pool(op);
  resolve_auto_pad(op, window, spatial(x));
  const bool ceil_mode = op.node().get_int("ceil_mode") != 0;
  Shape shape = x;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    shape[2 + axis] = window.positions(axis, x[2 + axis], ceil_mode);
  }
  store_window(op, std::move(window));
  return shape;
}

Shape convolution_shape(Inference& op, const Shape& x, size_t weights) {
  return convolution_shape(op, x, checked_weights(op, weights));
}

Shape convolution_shape(Inference& op, const Shape& x, const Shape& w) {
  Window window = window_of_weights(op, w);
  const int64_t groups = op.positive("group");
  if (x[1] != checked_mul(w[1], groups) || w[0] % groups != 0) {
    fail("an input of shape {} does not suit weights of shape {} in {}", shape_text(x),
         shape_text(w), counted(groups, "group"));
  }
  resolve_auto_pad(op, window, spatial(x));
  Shape shape = joined(Shape{x[0], w[0]}, window_positions(window, spatial(x)));
  store_window(op, std::move(window));
  return shape;
}

Rows convolution_rows() {
  const std::string steps = "strides:ints dilations:ints pads:ints ";
  const std::string conv(kConvAttributes);
  const std::string pool = "kernel_shape:ints! " + steps +
                           "auto_pad:string=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode:flag=0 ";
  return {
      {"Conv", "X:float W:X B?:X -> Y", conv, infer_conv},
      {"ConvTranspose", "X:float W:X B?:X -> Y", conv + "output_padding:ints output_shape:ints",
       infer_conv_transpose},
      {"tenon::ConvTranspose", "X:float W:X B?:X -> Y", conv + "output_padding:ints margins:ints",
       infer_conv_transpose, conv_transpose_with_margins},
      {"DeformConv", "X:float W:X offset:X B?:X mask?:X -> Y",
       "kernel_shape:ints " + steps + "group:int=1 offset_group:int=1", infer_deform_conv},
      {"AveragePool", "X:float -> Y", pool + "count_include_pad:flag=0", infer_pool},
      {"MaxPool", "X:float|byte -> Y Indices?", pool + "storage_order:flag=0", infer_pool},
      {"LpPool", "X:float -> Y", pool + "p:int=2", infer_lp_pool},
      {"GlobalAveragePool GlobalMaxPool", "X:float -> Y", "", infer_global_pool},
      {"GlobalLpPool", "X:float -> Y", "p:int=2", infer_global_lp_pool},
      {"MaxUnpool", "X:float I:int64 $output_shape?:int64 -> output",
       "kernel_shape:ints! strides:ints pads:ints", infer_max_unpool},
      {"Col2Im", "input:any $image_shape:int64 $block_shape:int64 -> output", steps, infer_col2im},
  };
}

}  // namespace tenon::ops
