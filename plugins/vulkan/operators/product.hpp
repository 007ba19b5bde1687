// What matrix products and convolutions share: the fused ending, and the tiled kernel.
#pragma once

#include "operators/operators.hpp"

namespace tenon::vulkan {

/// output = activation(scale * A B * scales + bias_scale * bias + residual). An output in kInt32 is
/// instead the exact A B + bias of integers.
struct Product {
  View a = {};
  View b = {};
  /// Where B is quantised: a compact list, for the columns of all groups.
  View scales = {};
  View bias = {};
  View residual = {};
  View output = {};
  float scale = 1;
  float bias_scale = 1;
  Activation activation = {};
};

/// Fuses in the Adds and the activation that follow `node`, and defines their result with its axes
/// in memory in `order`. A and B are left to fill in, and the rest broadcasts to the node's output.
Product fuse_ending(Lowering& lowering, const Node& node, View bias, const Order& order = {});
/// Sets B to a node's weights, whose `axis` has the output's features. Quantised constants stay
/// integers on the device, unless their scales vary along another axis.
void set_weights(Lowering& lowering, Product& product, Value weights, size_t axis);
/// Makes the last three views [batch..., M, N]: the output's axes, in `order`, seen as `dims`. The
/// residual gets the output's strides.
void shape_ending(Lowering& lowering, Product& product, const Order& order, const Dims& dims);

/// The parameters of finish_product() in functions.glsl.
Step make_product_step(Kernel kernel, const Product& product);
/// A launch of product.glsl. B is [batch..., K, N].
Step make_tiled_step(const Product& product, const Limits& limits);

/// These take A and B as the operator does, and an ending that is not yet shaped. A convolution's
/// output is in the order that channels_last gives.
void emit_matmul(Lowering& lowering, Product product);
void emit_conv(Lowering& lowering, const Node& node, Product product);
Order channels_last(const Node& node);

}  // namespace tenon::vulkan
