// What matrix products and convolutions share: the fused ending, and the tiled kernel.
#pragma once

#include "operators/operators.hpp"

namespace tenon::vulkan {

/// output = activation(scale * A B + bias_scale * bias + residual). The last three views are
/// [batch..., M, N], and the residual has the output's strides.
struct Product {
  View a = {};
  View b = {};
  View bias = {};
  View residual = {};
  View output = {};
  float scale = 1;
  float bias_scale = 1;
  Activation activation = {};
};

/// Fuses in the Adds and the activation that follow `node`, and defines their result with its axes
/// in memory in `order`. In that order, the product sees it as `dims`. A and B are left to fill in.
Product begin_product(Lowering& lowering, const Node& node, View bias, const Order& order,
                      const Dims& dims);

/// The parameters of finish_product() in functions.glsl.
Step make_product_step(Kernel kernel, const Product& product);
/// A launch of product.comp. B is [batch..., K, N].
Step make_tiled_step(const Product& product, const Limits& limits);

}  // namespace tenon::vulkan
