// Constant 8-bit weights in a layout whose products are exact on this CPU.
#pragma once

#include "engine/builder.hpp"
#include "kernels/bytes.hpp"

namespace tenon::onednn {

/// A fixed constant of int8 or uint8, seen as [groups, features, channels, taps].
struct ByteWeights {
  Value values;
  /// One number, one for each group or for each feature of each, or omitted.
  Value zero_point;
  size_t features = 0;
  size_t channels = 0;
  size_t taps = 1;
  size_t groups = 1;
  /// Whether it is [groups, channels, features] instead. Those groups all read the same channels.
  bool by_rows = false;
};

struct PackedBytes {
  BytePanels panels;
  /// Narrow groups are joined into wider ones, with zeros between them. Each starts a panel.
  size_t groups;
  size_t features;
  size_t channels;
};

/// For patches whose runs each span `taps_of_run` taps.
PackedBytes pack_bytes(Builder& builder, const ByteWeights& weights, size_t taps_of_run);

struct PackedDepthwise {
  Packing packing;
  const int32_t* blocks;
};

/// `scales` are fixed. `bias` is weights, an int32 constant that counts steps, or omitted.
PackedDepthwise pack_byte_depthwise(Builder& builder, const ByteWeights& weights, Value scales,
                                    Value bias);

}  // namespace tenon::onednn
