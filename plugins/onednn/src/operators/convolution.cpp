// Chooses how each convolution runs, and what is fused with it.
#include <algorithm>

#include "operators/tail.hpp"
#include "operators/windows.hpp"
#include "steps/primitives.hpp"
#include "steps/separable.hpp"
#include "steps/winograd.hpp"

namespace tenon::onednn {
namespace {

bool all_equal(plugin::Span<int64_t> list, int64_t wanted) {
  return std::all_of(list.begin(), list.end(), [&](int64_t item) { return item == wanted; });
}

bool is_pointwise(Node node) {
  return node && node.op() == "Conv" && node.get_int("group", 1) == 1 &&
         all_equal(node.get_ints("kernel_shape"), 1) && all_equal(node.get_ints("strides"), 1) &&
         all_equal(node.get_ints("pads"), 0);
}

bool is_depthwise(Node node) {
  if (!node || node.op() != "Conv" || node.input(0).rank() > 4) return false;
  const int64_t groups = node.get_int("group", 1);
  return groups > 1 && node.input(0).dim(1) == groups && node.output().dim(1) == groups;
}

/// A sequence is an image of one row.
Dims as_image(Dims dims) {
  if (dims.size() == 3) dims.insert(dims.begin() + 1, 1);
  return dims;
}

Images images_of(const View& pixels) {
  return Images(View::row_major(pixels.place, as_image(pixels.dims)));
}

Window planar_window(Node conv) {
  Window window = window_of(conv);
  if (window.kernel.size() == 2) return window;
  for (Dims* list : {&window.kernel, &window.strides, &window.dilations}) *list = {1, (*list)[0]};
  for (Dims* list : {&window.before, &window.after}) *list = {0, (*list)[0]};
  return window;
}

Tail conv_tail(const Builder& builder, Node conv, bool takes_addend = true) {
  return find_tail(builder, conv.output(), conv.input(2), {1, takes_addend});
}

/// Absorbs the tail.
Epilogue conv_epilogue(Builder& builder, const Tail& tail) {
  tail.absorb(builder);
  Epilogue epilogue = {tail.bias_data(), {}, tail.activation};
  if (tail.addend) {
    const View addend = builder.view(tail.addend).broadcast_to(dims_of(tail.output));
    epilogue.addend = builder.matrix(addend.permuted(order_with_last(addend.rank(), 1)),
                                     static_cast<size_t>(tail.output.dim(1)));
  }
  return epilogue;
}

Linear conv_linear(Builder& builder, Node conv, const Tail& tail) {
  const Value weights = conv.input(1);
  const auto features = static_cast<size_t>(weights.dim(0));
  const size_t depth = weights.size() / features;
  const size_t taps = depth / static_cast<size_t>(weights.dim(1));
  return {pack_weights(builder, {{weights, features, true, taps}}, depth),
          conv_epilogue(builder, tail)};
}

void lower_separable(Builder& builder, Value input, const std::optional<Linear>& expand,
                     Node depthwise) {
  const Tail tail = conv_tail(builder, depthwise, false);
  builder.absorb(depthwise);
  tail.absorb(builder);
  Separable layers = {images_of(builder.channels_last(input)),
                      expand,
                      planar_window(depthwise),
                      depthwise.input(1),
                      tail.bias,
                      tail.activation,
                      as_image(pixel_dims(tail.output)),
                      std::nullopt};
  Value output = tail.output;
  if (const Node next = builder.only_reader(output); is_pointwise(next)) {
    const Tail last = conv_tail(builder, next);
    builder.absorb(next);
    layers.project = conv_linear(builder, next, last);
    output = last.output;
  }
  define_by_pixels(builder, output, emit_separable(builder, layers));
}

void lower_pointwise(Builder& builder, Node conv) {
  const Tail tail = conv_tail(builder, conv);
  const Linear linear = conv_linear(builder, conv, tail);
  if (const Node next = builder.only_reader(tail.output); !tail.addend && is_depthwise(next)) {
    return lower_separable(builder, conv.input(0), linear, next);
  }
  const View& input = builder.view(conv.input(0));
  const Matrix rows =
      builder.matrix(input.permuted(order_with_last(input.rank(), 1)), linear.weights.depth);
  const View output = builder.allocate(pixel_dims(tail.output));
  emit_product(builder, rows, linear, *output.as_matrix(linear.weights.columns));
  define_by_pixels(builder, tail.output, output);
}

/// The padding that oneDNN derives a transposed convolution's output size from.
Window transposed_window(Node conv) {
  Window window = window_of(conv);
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    window.after[i] = ((conv.input(0).dim(axis) - 1) * window.strides[i]) + window.extent(i) -
                      window.before[i] - conv.output().dim(axis);
  }
  return window;
}

void lower_to_primitive(Builder& builder, Node conv) {
  const bool transposed = conv.op() == "ConvTranspose";
  const Tail tail = find_tail(builder, conv.output(), conv.input(2), {1, true, false, is_post_op});
  const Convolution convolution = {builder.channels_last(conv.input(0)),
                                   transposed ? transposed_window(conv) : window_of(conv),
                                   conv.get_int("group", 1),
                                   transposed,
                                   conv.input(1),
                                   conv_epilogue(builder, tail),
                                   builder.allocate(pixel_dims(tail.output))};
  emit_convolution(builder, convolution);
  define_by_pixels(builder, tail.output, convolution.output);
}

/// Gathering is cheap if patches come in long runs and, with a stride, overlap little. Dilated
/// layers have wide pads, for which oneDNN falls back to a slower method.
bool suits_patch_product(const Images& input, const Window& window) {
  constexpr size_t kLongRun = 32;
  if (window.dilations[1] > 1) return input.channels >= kLongRun;
  return window.strides[1] > 1 && input.channels * window.kernel[1] >= kLongRun;
}

void lower_conv(Builder& builder, Node conv) {
  if (is_pointwise(conv)) return lower_pointwise(builder, conv);
  if (is_depthwise(conv)) return lower_separable(builder, conv.input(0), std::nullopt, conv);
  if (conv.get_int("group", 1) > 1 || conv.input(0).rank() > 4) {
    return lower_to_primitive(builder, conv);
  }

  const Window window = planar_window(conv);
  const Images input = images_of(builder.channels_last(conv.input(0)));
  const View output = builder.allocate(pixel_dims(conv.output()));
  const Tail tail = conv_tail(builder, conv);
  if (const size_t side = winograd_tile_side(builder, input, window, images_of(output)); side > 0) {
    emit_winograd(builder, side, input, window, conv.input(1), conv_epilogue(builder, tail),
                  images_of(output));
  } else if (!suits_patch_product(input, window)) {
    return lower_to_primitive(builder, conv);
  } else {
    emit_patch_product(builder, input, window, conv_linear(builder, conv, tail), images_of(output));
  }
  define_by_pixels(builder, tail.output, output);
}

Verdict check_conv(Node conv) {
  if (!conv.input(1).is_constant()) return decline("the weights are computed at run time");
  if (conv.input(2) && !conv.input(2).is_constant()) {
    return decline("the bias is computed at run time");
  }
  return check_window(conv, conv.op() == "Conv" ? window_of(conv) : transposed_window(conv));
}

}  // namespace

Operators convolution_operators() {
  return {{"conv", "Conv", lower_conv, check_conv},
          {"conv_transpose", "ConvTranspose", lower_to_primitive, check_conv}};
}

}  // namespace tenon::onednn
