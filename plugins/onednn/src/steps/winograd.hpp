// 3x3 convolutions of stride 1 by Winograd's method, which takes as little as a quarter of the
// multiplications.
#pragma once

#include "steps/product.hpp"

namespace tenon::onednn {

/// The side of the output tile that is quickest for this layer, or 0 if a direct convolution is.
size_t winograd_tile_side(const Builder& builder, const Images& input, const Window& window,
                          const Images& output);

void emit_winograd(Builder& builder, size_t side, const Images& input, const Window& window,
                   Value weights, const Epilogue& epilogue, const Images& output);

}  // namespace tenon::onednn
