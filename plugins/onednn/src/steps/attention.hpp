// Scaled dot-product attention, one head and a few queries at a time, so the scores stay in cache.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// Every view is [batch, heads, sequence, size], with its last axis contiguous.
struct Attention {
  View queries;
  View keys;
  View values;
  /// [batch, heads, queries, keys], or absent.
  View mask;
  /// Its elements are then bytes, and it starts where its buffer does.
  bool boolean_mask = false;
  bool causal = false;
  float scale = 1;
  View output;
};

void emit_attention(Builder& builder, const Attention& attention);

}  // namespace tenon::onednn
