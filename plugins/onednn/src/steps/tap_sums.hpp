// The second half of a convolution of few features, whose taps were multiplied side by side.
#pragma once

#include "steps/convolution.hpp"

namespace tenon::onednn {

/// Writes the layer's output, with its epilogue. `shares` are [..., input width, taps * features],
/// for the taps of the last axis.
void emit_tap_sums(Builder& builder, const Convolution& convolution, const View& shares);

}  // namespace tenon::onednn
