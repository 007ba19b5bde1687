// Steps that visit each element of strided views once.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// to[r][c] = from[c][r], for `rows` by `columns` of `to`.
void transpose(Rows<const float> from, Rows<float> to, size_t rows, size_t columns);

/// The views have the same dimensions.
void emit_copy(Builder& builder, const View& from, const View& to);

/// These allocate their result, in the layout of the operand.
View emit_activation(Builder& builder, const Activation& activation, const View& input);
View emit_arithmetic(Builder& builder, Arithmetic operation, const View& left, const View& right,
                     const Dims& dims);

}  // namespace tenon::onednn
