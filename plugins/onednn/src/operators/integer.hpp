// Layers on 8-bit integers: QOperator, dynamic and QDQ forms.
#pragma once

#include "operators/operators.hpp"

namespace tenon::onednn {

/// Does a Conv, a MatMul or a Gemm in integers, if its input and its weights are both dequantised
/// bytes. False if it cannot.
bool lower_qdq_layer(Builder& builder, Node node);

}  // namespace tenon::onednn
