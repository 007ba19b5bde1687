// Convolution and pooling, over one or two spatial axes. Their outputs are channels last.
#include <algorithm>
#include <tenon/kit/window.hpp>

#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

/// Neighbours in a row that one thread of depthwise.comp computes.
constexpr int kDepthwisePixels = 4;
/// The most input quads that such a thread may hold.
constexpr int64_t kLongestDepthwiseSpan = 24;
/// Keeps every pixel's coordinates and offset within 32 bits.
constexpr int64_t kLargestWindowAttribute = 1 << 14;

/// An ONNX list for the spatial axes, as (x, y). With one axis, y is `otherwise`.
ivec2 spatial_pair(const int64_t* list, int rank, int otherwise) {
  return {static_cast<int32_t>(list[rank - 3]),
          rank == 4 ? static_cast<int32_t>(list[0]) : otherwise};
}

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

/// The node's input as [image, y, x, group, channel], moved if that lets kernels load quads.
View image_of(Lowering& lowering, const Node& node, int64_t groups) {
  View x = lowering.view(node.input(0)).permuted(channels_last(node));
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
  return groups > 1 && groups == node.input(0).dim(1) && groups == node.output().dim(1) &&
         span < kLongestDepthwiseSpan;
}

/// The weights as [group, window and input channel, output channel].
View weight_matrices(Lowering& lowering, const Node& node, int64_t groups) {
  const View w = lowering.view(node.input(1));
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
  step.variant.own = {kDepthwisePixels, p.window_size[0], p.window_strides[0], p.dilations[0]};
  step.loop_steps = p.window_size[1] + 5 * kDepthwisePixels;
  const int64_t runs =
      image.dims[0] * p.output_size[1] * divide_up(p.output_size[0], kDepthwisePixels);
  deal_to_threads(step, runs * divide_up(p.columns, 4), limits);
  return step;
}

}  // namespace

void lower_conv(Lowering& lowering, const Node& node) {
  const Order order = channels_last(node);
  const bool is_depthwise = suits_depthwise_kernel(node);
  // To its own kernel, a depthwise convolution is one group with one weight a tap and channel.
  const int64_t groups = is_depthwise ? 1 : node.get_int("group");
  const int64_t outputs = node.output().dim(1);
  const View image = image_of(lowering, node, groups);
  const View weights = weight_matrices(lowering, node, groups);
  View bias = lowering.view(node.input(2));
  if (bias)
    bias = lowering.reshape(bias, order.size() == 4 ? Dims{outputs, 1, 1} : Dims{outputs, 1});

  Product product = begin_product(lowering, node, bias, order,
                                  {pixels_of(node.output()), groups, outputs / groups});
  for (View* view : {&product.bias, &product.residual, &product.output}) {
    if (*view) *view = view->permuted({1, 0, 2});
  }
  product.a = image.permuted({3, 0, 1, 2, 4});
  product.b = weights;
  if (is_depthwise) {
    lowering.emit(make_depthwise_step(product, node, image, lowering.limits()));
    return;
  }
  Step step = make_tiled_step(product, lowering.limits());
  step.variant.operation = kConvolution;
  describe_window(step.parameters, node, image);
  lowering.emit(std::move(step));
}

void lower_pool(Lowering& lowering, const Node& node) {
  require(!node.output(1), "it also outputs indices");
  const Order order = channels_last(node);
  const View image = image_of(lowering, node, 1);
  const View result = lowering.temporary(dims_of(node.output()), order);
  const int64_t pixels = pixels_of(node.output());
  const View rows = lowering.reshape(result.permuted(order), {pixels, image.dims.back()});

  Step step = make_step(Kernel::Pool, {image, {}, {}, rows}, 0);
  const int average = node.get_int("count_include_pad") != 0 ? kAverageWithPadding : kAverage;
  step.variant.operation = node.op() == "MaxPool" ? kMax : average;
  Parameters& p = step.parameters;
  describe_window(p, node, image);
  step.loop_steps = int64_t{p.window_size[1] + 1} * (p.window_size[0] + 2) + 5;
  deal_to_threads(step, pixels * divide_up(p.columns, 4), lowering.limits());
  lowering.emit(std::move(step));
  lowering.define(node.output(), result);
}

}  // namespace tenon::vulkan
