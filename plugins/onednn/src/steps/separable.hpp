// A depthwise convolution, fused with the pointwise ones before and after it. The wide tensors
// between them are made a few rows at a time and never leave the cache.
#pragma once

#include <optional>

#include "steps/product.hpp"

namespace tenon::onednn {

struct Separable {
  Images input;
  std::optional<Linear> expand;
  Window window;
  Value weights;
  Value bias;
  Activation activation;
  /// Of the depthwise layer's result, as [count, height, width, channels].
  Dims dims;
  std::optional<Linear> project;
};

/// Returns the result, with its channels last.
View emit_separable(Builder& builder, const Separable& layers);

}  // namespace tenon::onednn
