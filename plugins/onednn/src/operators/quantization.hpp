// QuantizeLinear and DequantizeLinear, on integers that are held as float32.
#pragma once

#include <optional>

#include "operators/operators.hpp"
#include "steps/elementwise.hpp"

namespace tenon::onednn {

Verdict check_quantize(Node node);
Verdict check_dequantize(Node node);

struct FusedRounding {
  Rounding rounding;
  /// The DequantizeLinear that the rounding does too, or else the node itself.
  Node last;
};

/// Empty unless the node is a QuantizeLinear with one fixed scale and zero point.
std::optional<FusedRounding> rounding_of(const Builder& builder, Node node);

/// These go on from the node's first input. The first returns the last node that it did.
Node add_quantize(Builder& builder, Chain& chain, Node node);
void add_dequantize(Builder& builder, Chain& chain, Node node);

/// Rounds and saturates the running value, over a scale and with a zero point that are views.
void add_quantize(Chain& chain, const View& scale, const View& zero_point, DType dtype);

}  // namespace tenon::onednn
