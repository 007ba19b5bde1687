// The nodes after a convolution or a product that its kernel can do for it.
#pragma once

#include "operators/operators.hpp"
#include "steps/product.hpp"

namespace tenon::onednn {

/// output = activation(layer + bias + addend)
struct Tail {
  Value output = {};
  Value bias = {};
  Value addend = {};
  Activation activation = {};
  InlineList<Node, 8> nodes = {};

  bool is_bias_only() const { return !addend && activation.is_identity(); }
  void absorb(Builder& builder) const;
};

struct TailRules {
  /// The axis of the layer's output that a bias runs along.
  int64_t feature_axis;
  bool takes_addend = true;
  /// For a row-major output, whose shape is of no matter.
  bool crosses_reshapes = false;
};

/// Follows a layer's output for as long as the rules allow. Nothing is absorbed yet.
Tail find_tail(const Builder& builder, Value output, Value bias, const TailRules& rules);

/// Whether `constant` is weights that, broadcast against `value`, have one element for each index
/// of the axis.
bool is_bias_for(const Builder& builder, Value constant, Value value, int64_t axis);

}  // namespace tenon::onednn
