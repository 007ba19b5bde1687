// Tenon's own `mask_hides` of an Attention node.
#pragma once

#include <limits>
#include <tenon/plugin/graph.hpp>

namespace tenon::kit {

/// In a node of this type, a mask at or below this hides its score.
constexpr float hiding_limit(plugin::DType dtype) {
  return dtype == plugin::DType::Float16 ? -65504.0F : -1e20F;
}

/// A mask at or below this replaces the score, even a NaN. It is NaN if the mask is only added.
inline float hiding_limit(const plugin::Node& attention) {
  if (attention.get_int("mask_hides") == 0) return std::numeric_limits<float>::quiet_NaN();
  return hiding_limit(attention.input(0).dtype());
}

}  // namespace tenon::kit
