// Images whose channels are their last axis, as ONNX Runtime's optimisers arrange them.
#pragma once

#include <algorithm>

#include "graph/ops/parts.hpp"

namespace tenon::ops {

enum class Channels { First, Last };

/// Moves the channels to `place` from the other one. The rank is at least 2.
inline Shape with_channels(Shape shape, Channels place) {
  std::rotate(shape.begin() + 1, place == Channels::First ? shape.end() - 1 : shape.begin() + 2,
              shape.end());
  return shape;
}

inline ValueId with_channels(Parts& parts, ValueId image, Channels place) {
  return parts.transpose(image, with_channels(counting(0, std::ssize(parts.shape(image))), place));
}

}  // namespace tenon::ops
