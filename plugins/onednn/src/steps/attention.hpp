// Scaled dot-product attention, one head and a few queries at a time, so the scores stay in cache.
#pragma once

#include <cmath>

#include "engine/builder.hpp"

namespace tenon::onednn {

/// Every view is [batch, heads, sequence, size], with its last axis contiguous.
struct Attention {
  View queries;
  View keys;
  View values;
  /// [batch, heads, queries, keys] of float32 or bool, or absent. One of a single key stands for
  /// all of them, and any other short one hides the rest.
  View mask;
  /// A mask at or below this stands in for the score, even for a NaN.
  float hiding_limit = NAN;
  /// Whether weights that are NaN count as 0.
  bool nan_guard = false;
  bool causal = false;
  float scale = 1;
  View output;
};

void emit_attention(Builder& builder, const Attention& attention);

}  // namespace tenon::onednn
