// Attention over a key-value cache that already holds the new tokens.
#pragma once

#include "decoder/kernels.hpp"
#include "engine/builder.hpp"

namespace tenon::onednn {

/// One sequence of a batch. Positions count from its first token.
struct SequenceExtent {
  size_t total;
  size_t first_query;
  size_t first_key;
};

struct CachedAttention {
  size_t batch;
  size_t tokens;
  size_t heads;
  size_t cached_heads;
  size_t size;
  size_t capacity;
  /// 0 for none.
  size_t window;
  float softcap;
  /// A SequenceExtent for each of the batch.
  Place extents = {};
  /// [batch, heads, tokens, size], already times the scale and over the soft cap.
  Place queries = {};
  /// [batch, cached heads, capacity, size], in any float type.
  Place keys = {};
  Place values = {};
  /// [batch, heads, tokens, positions], or absent.
  View bias = {};
  /// [batch, tokens, heads, size]
  Place output = {};

  size_t row_bytes() const { return byte_count(keys.dtype, size); }
  /// `head` counts the cached heads of the whole batch.
  std::byte* cached(const Run& run, Place cache, size_t head, size_t position) const {
    return run.bytes(cache) + (((head * capacity) + position) * row_bytes());
  }
};

void emit_cached_attention(Builder& builder, const CachedAttention& attention);

}  // namespace tenon::onednn
