// Softmax and the norms.
#pragma once

#include "operators/operators.hpp"

namespace tenon::onednn {

/// Does an Add together with the norm of rows that alone reads it. False if there is none.
bool lower_sum_with_norm(Builder& builder, Node sum);
/// PyTorch spells a group norm as an instance norm between two reshapes. Does all three, given the
/// first. False if it begins no such norm.
bool lower_reshape_with_norm(Builder& builder, Node reshape);

}  // namespace tenon::onednn
