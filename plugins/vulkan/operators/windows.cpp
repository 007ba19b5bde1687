// Convolution and pooling, over one or two spatial axes. Their outputs are channels last.
#include <algorithm>
#include <tenon/kit/dtype.hpp>
#include <tenon/kit/window.hpp>

#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

/// Neighbours in a row that one thread of depthwise.comp computes.
constexpr int kDepthwisePixels = 4;
/// The most input quads that such a thread may hold.
constexpr int64_t kLongestDepthwiseSpan = 24;
/// It sums in float32, which holds this many products of bytes exactly.
constexpr int64_t kMostExactTaps = 256;
/// Keeps every pixel's coordinates and offset within 32 bits.
constexpr int64_t kLargestWindowAttribute = 1 << 14;

/// An ONNX list for the spatial axes, as (x, y). With one axis, y is `otherwise`.
ivec2 spatial_pair(const int64_t* list, int rank, int otherwise) {
  return {static_cast<int32_t>(list[rank - 3]),
          rank == 4 ? static_cast<int32_t>(list[0]) : otherwise};
}

/// The node's input as [image, y, x, group, channel], moved if that lets kernels load quads.
View image_of(Lowering& lowering, const Node& node, const View& input, int64_t groups) {
  View x = input.permuted(channels_last(node));
  const int64_t channels = x.dims.back() / groups;
  if (channels % 4 == 0 && !has_aligned_quads(x)) x = lowering.compact(x);
  const int64_t height = x.rank() == 4 ? x.dims[1] : 1;
  return lowering.reshape(x, {x.dims[0], height, x.dims[x.rank() - 2], groups, channels});
}

/// `image` is from image_of.
void describe_window(Parameters& p, const Node& node, const View& image) {
  const int rank = node.input(0).rank();
  p.image_size = spatial_pair(&image.dims[1], 4, 1);
  p.image_steps = spatial_pair(&image.strides[1], 4, 0);
  p.output_size = spatial_pair(node.output().shape().data() + 2, rank, 1);
  const kit::Window<> window = kit::read_window(node);
  p.window_size = spatial_pair(window.kernel.data(), rank, 1);
  p.window_strides = spatial_pair(window.strides.data(), rank, 1);
  p.dilations = spatial_pair(window.dilations.data(), rank, 1);
  p.pads_before = spatial_pair(window.before.data(), rank, 0);
  p.pads_after = spatial_pair(window.after.data(), rank, 0);
  p.channels = image.dims.back();
}

int64_t pixels_of(Value image) { return static_cast<int64_t>(image.size()) / image.dim(1); }

bool suits_depthwise_kernel(const Node& node) {
  const int64_t groups = node.get_int("group");
  const kit::Window<> window = kit::read_window(node);
  const int64_t span =
      (kDepthwisePixels - 1) * window.strides.back() + window.extent(window.rank() - 1) - 1;
  const bool is_exact =
      kit::is_floating(node.input(0).dtype()) || product_of(window.kernel) <= kMostExactTaps;
  return groups > 1 && groups == node.input(0).dim(1) && groups == node.output().dim(1) &&
         is_exact && span < kLongestDepthwiseSpan;
}

/// The weights as [group, window and input channel, output channel].
View weight_matrices(Lowering& lowering, const View& w, int64_t groups) {
  const int64_t outputs = w.dims[0] / groups;
  const int64_t taps = w.size() / (w.dims[0] * w.dims[1]);
  const View split = lowering.reshape(w, {groups, outputs, w.dims[1], taps});
  return lowering.reshape(lowering.compact(split.permuted({0, 3, 2, 1})),
                          {groups, taps * w.dims[1], outputs});
}

Step make_depthwise_step(const Product& product, const Node& node, const View& image,
                         const Limits& limits) {
  Step step = make_product_step(Kernel::Depthwise, product);
  Parameters& p = step.parameters;
  describe_window(p, node, image);
  step.work += kElementWork * product.output.size() * p.window_size[1];
  step.variant.own = {kDepthwisePixels, p.window_size[0], p.window_strides[0], p.dilations[0]};
  step.loop_steps = p.window_size[1] + 5 * kDepthwisePixels;
  const int64_t runs =
      image.dims[0] * p.output_size[1] * divide_up(p.output_size[0], kDepthwisePixels);
  deal_to_threads(step, runs * divide_up(p.columns, 4), limits);
  return step;
}

/// Makes the ending [group, pixel, channel].
void shape_by_groups(Lowering& lowering, const Node& node, Product& product, int64_t groups) {
  shape_ending(lowering, product, channels_last(node),
               {pixels_of(node.output()), groups, node.output().dim(1) / groups});
  for (View* view : {&product.bias, &product.residual, &product.output}) {
    if (*view) *view = view->permuted({1, 0, 2});
  }
}

Product begin_conv(Lowering& lowering, const Node& node, size_t feature_axis) {
  const Order order = channels_last(node);
  const View bias = along_axis(lowering, lowering.view(node.input(2)), 1, order.size());
  Product product = fuse_ending(lowering, node, bias, order);
  product.a = lowering.view(node.input(0));
  set_weights(lowering, product, node.input(1), feature_axis);
  return product;
}

/// What each input pixel gives through each tap, as [image, y, x, group, tap and channel].
View spread_pixels(Lowering& lowering, const Node& node, const Product& product, int64_t groups) {
  const View image = image_of(lowering, node, product.a, groups);
  const View& w = product.b;
  const int64_t inputs = image.dims.back();
  const int64_t taps = w.size() / (w.dims[0] * w.dims[1]);
  const int64_t pixels = pixels_of(node.input(0));
  const int64_t columns = taps * w.dims[1];
  Dims dims = image.dims;
  dims.back() = columns;
  View spread = lowering.temporary({dims, lowering.inner_format()});

  Product each;
  each.a = lowering.reshape(image, {pixels, groups, inputs}).permuted({1, 0, 2});
  const View split = lowering.reshape(w, {groups, inputs, w.dims[1], taps});
  each.b =
      lowering.reshape(lowering.compact(split.permuted({0, 1, 3, 2})), {groups, inputs, columns});
  if (product.scales) {
    each.scales = lowering.compact(product.scales.broadcast_to({groups, taps, w.dims[1]}));
  }
  each.output = lowering.reshape(spread, {pixels, groups, columns}).permuted({1, 0, 2});
  lowering.emit(make_tiled_step(each, lowering.limits()));
  return spread;
}

}  // namespace

Order channels_last(const Node& node) {
  const int rank = node.input(0).rank();
  require(rank == 3 || rank == 4, "it has more than two spatial axes");
  for (const char* attribute : {"kernel_shape", "strides", "dilations", "pads"}) {
    for (const int64_t value : node.get_ints(attribute)) {
      require(value >= 0 && value <= kLargestWindowAttribute, "its window is out of range");
    }
  }
  return rank == 4 ? Order{0, 2, 3, 1} : Order{0, 2, 1};
}

void emit_conv(Lowering& lowering, const Node& node, Product product) {
  const bool is_depthwise = suits_depthwise_kernel(node);
  // To its own kernel, a depthwise convolution is one group with one weight a tap and channel.
  const int64_t groups = is_depthwise ? 1 : node.get_int("group");
  const View image = image_of(lowering, node, product.a, groups);
  product.a = image.permuted({3, 0, 1, 2, 4});
  product.b = weight_matrices(lowering, product.b, groups);
  shape_by_groups(lowering, node, product, groups);
  if (is_depthwise) {
    lowering.emit(make_depthwise_step(product, node, image, lowering.limits()));
    return;
  }
  Step step = make_tiled_step(product, lowering.limits());
  step.variant.operation = kConvolution;
  describe_window(step.parameters, node, image);
  lowering.emit(std::move(step));
}

void lower_conv(Lowering& lowering, const Node& node) {
  emit_conv(lowering, node, begin_conv(lowering, node, 0));
}

void lower_conv_transpose(Lowering& lowering, const Node& node) {
  const int64_t groups = node.get_int("group");
  const int64_t channels = node.output().dim(1) / groups;
  Product product = begin_conv(lowering, node, 1);
  const View spread = spread_pixels(lowering, node, product, groups);
  const View first_tap = spread.sliced(4, 0, channels);
  const int64_t taps = spread.dims.back() / channels;
  shape_by_groups(lowering, node, product, groups);
  product.a = first_tap.permuted({3, 0, 1, 2, 4});
  product.b = product.scales = {};

  Step step = make_product_step(Kernel::Overlap, product);
  Parameters& p = step.parameters;
  describe_window(p, node, first_tap);
  p.depth = channels;
  step.loop_steps = taps + (2 * p.window_size[1]) + 8;
  step.work += kElementWork * spread.size();
  deal_to_threads(step, groups * p.rows * divide_up<int64_t>(channels, 4), lowering.limits());
  lowering.emit(std::move(step));
}

void lower_pool(Lowering& lowering, const Node& node) {
  require(!node.output(1), "it also outputs indices");
  const Order order = channels_last(node);
  const View image = image_of(lowering, node, lowering.view(node.input(0)), 1);
  const View result = lowering.temporary(lowering.target(node.output()), order);
  const int64_t pixels = pixels_of(node.output());
  const View rows = lowering.reshape(result.permuted(order), {pixels, image.dims.back()});

  Step step = make_step(Kernel::Pool, {image, {}, {}, rows}, 0);
  const int average = node.get_int("count_include_pad") != 0 ? kAverageWithPadding : kAverage;
  step.variant.operation = node.op() == "MaxPool" ? kMax : average;
  Parameters& p = step.parameters;
  describe_window(p, node, image);
  step.loop_steps = int64_t{p.window_size[1] + 1} * (p.window_size[0] + 2) + 5;
  step.work *= int64_t{p.window_size[0]} * p.window_size[1];
  deal_to_threads(step, pixels * divide_up(p.columns, 4), lowering.limits());
  lowering.emit(std::move(step));
  lowering.define(node.output(), result);
}

}  // namespace tenon::vulkan
