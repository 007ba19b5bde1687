// Chooses how each convolution runs, and what is fused with it.
#include <algorithm>

#include "operators/integer.hpp"
#include "operators/tail.hpp"
#include "operators/windows.hpp"
#include "steps/elementwise.hpp"
#include "steps/primitives.hpp"
#include "steps/separable.hpp"
#include "steps/winograd.hpp"

namespace tenon::onednn {
namespace {

/// Whether it is a Conv whose weights and bias can be packed beforehand.
bool is_packable(const Builder& builder, Node node) {
  return node && node.op() == "Conv" && builder.is_weights(node.input(1)) &&
         (!node.input(2) || builder.is_weights(node.input(2)));
}

bool is_depthwise(const Builder& builder, Node node) {
  if (!is_packable(builder, node) || node.input(0).rank() > 4) return false;
  const int64_t groups = node.get_int("group", 1);
  if (groups == 1 || node.input(0).dim(1) != groups || node.output().dim(1) != groups) return false;
  // That step writes the padding out.
  constexpr int64_t kWidestPad = 64;
  const plugin::Span<int64_t> pads = node.get_ints("pads");
  return *std::max_element(pads.begin(), pads.end()) <= kWidestPad &&
         suits_primitive(window_of(node));
}

/// A sequence is an image of one row.
Dims as_image(const Dims& dims) {
  return dims.size() == 3 ? Dims{dims[0], 1, dims[1], dims[2]} : dims;
}

Images images_of(const View& pixels) {
  return Images(View::row_major(pixels.place, as_image(pixels.dims)));
}

Tail conv_tail(const Builder& builder, Node conv, bool takes_addend = true) {
  return find_tail(builder, conv.output(), conv.input(2), {1, takes_addend});
}

/// Absorbs the tail.
Epilogue conv_epilogue(Builder& builder, const Tail& tail) {
  tail.absorb(builder);
  Epilogue epilogue = {builder.floats(tail.bias), {}, tail.activation};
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
                      widened(window_of(depthwise), 2),
                      depthwise.input(1),
                      tail.bias,
                      tail.activation,
                      as_image(pixel_dims(tail.output)),
                      std::nullopt};
  Value output = tail.output;
  if (const Node next = builder.only_reader(output);
      is_packable(builder, next) && is_pointwise(next)) {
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
  if (const Node next = builder.only_reader(tail.output);
      !tail.addend && is_depthwise(builder, next)) {
    return lower_separable(builder, conv.input(0), linear, next);
  }
  const View input = builder.view(conv.input(0));
  const Matrix rows =
      builder.matrix(input.permuted(order_with_last(input.rank(), 1)), linear.weights.depth);
  const View output = builder.allocate(pixel_dims(tail.output));
  emit_product(builder, rows, linear, *as_matrix(output, linear.weights.columns));
  define_by_pixels(builder, tail.output, output);
}

/// Absorbs the tail. `input` has its channels last.
Convolution convolution_of(Builder& builder, Node conv, const View& input, const Tail& tail) {
  return {input,
          window_of(conv),
          static_cast<size_t>(conv.get_int("group", 1)),
          conv.input(1),
          conv_epilogue(builder, tail),
          builder.allocate(pixel_dims(tail.output))};
}

void lower_transposed(Builder& builder, Node conv) {
  const Tail tail = conv_tail(builder, conv, false);
  const Convolution layer =
      convolution_of(builder, conv, builder.channels_last(conv.input(0)), tail);
  emit_transposed_convolution(builder, layer);
  define_by_pixels(builder, tail.output, layer.output);
}

void lower_computed(Builder& builder, Node conv) {
  const Convolution layer =
      convolution_of(builder, conv, builder.channels_last(conv.input(0)), {conv.output()});
  emit_convolution(builder, layer);
  Chain chain(builder, layer.output);
  if (conv.input(2)) chain.combine(Arithmetic::Add, builder.view(conv.input(2)));
  define_by_pixels(builder, conv.output(), chain.finish());
}

void lower_conv(Builder& builder, Node conv) {
  if (!is_packable(builder, conv)) return lower_computed(builder, conv);
  if (lower_qdq_layer(builder, conv)) return;
  const Region::Primitives primitives = builder.settings().primitives;
  const bool forced = primitives == Region::Primitives::All;
  if (!forced && is_pointwise(conv)) return lower_pointwise(builder, conv);
  if (!forced && is_depthwise(builder, conv))
    return lower_separable(builder, conv.input(0), std::nullopt, conv);

  // A first layer's few channels are laid out by the step itself, along with their padding.
  const Value given = conv.input(0);
  const bool few_channels = given.dim(1) <= 4 && primitives == Region::Primitives::None;
  const View input = few_channels ? builder.view(given).permuted(order_with_last(given.rank(), 1))
                                  : builder.channels_last(given);
  const Tail tail = conv_tail(builder, conv);
  const Convolution layer = convolution_of(builder, conv, input, tail);
  size_t side = 0;
  if (!forced && layer.groups == 1 && given.rank() == 4) {
    side = winograd_tile_side(builder, Images(input), layer.window, Images(layer.output));
  }
  if (side > 0) {
    emit_winograd(builder, side, Images(input), layer.window, layer.weights, layer.epilogue,
                  Images(layer.output));
  } else if (primitives != Region::Primitives::None && suits_primitive(layer.window)) {
    emit_primitive_convolution(builder, layer);
  } else {
    emit_convolution(builder, layer);
  }
  define_by_pixels(builder, tail.output, layer.output);
}

Verdict check_transposed(Node conv) {
  if (multiplies_past(conv.get_ints("strides"), 4096)) {
    return decline("its strides multiply to more than 4,096");
  }
  return check_spatial_axes(conv);
}

}  // namespace

Operators convolution_operators() {
  return {
      {"conv", "Conv", lower_conv, check_spatial_axes, float_types(), true},
      {"conv_transpose", "ConvTranspose", lower_transposed, check_transposed, float_types(), true}};
}

}  // namespace tenon::onednn
