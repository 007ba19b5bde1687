// Softmax, layer normalisation, sums and means.
#pragma once

#include "operators/operators.hpp"

namespace tenon::onednn {

/// Does an Add together with the LayerNormalization that alone reads it. False if there is none.
bool lower_sum_with_norm(Builder& builder, Node sum);

}  // namespace tenon::onednn
