// Softmax and the norms. Instance and group norms arrive as their parts.
#pragma once

#include "operators/operators.hpp"

namespace tenon::onednn {

/// Does an Add together with the norm of rows that alone reads it. False if there is none.
bool lower_sum_with_norm(Builder& builder, Node sum);

}  // namespace tenon::onednn
