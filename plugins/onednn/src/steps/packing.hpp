// Constant weights in the layout of the product kernel, kept in the host's constant store.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// How a constant holds a [depth, columns] matrix.
struct WeightSource {
  Value value;
  size_t columns = 0;
  /// Whether it is stored as [columns, depth].
  bool transposed = false;
  /// For a convolution's [columns, channels, taps], whose depth is wanted as [taps, channels].
  size_t taps = 1;
  float scale = 1;
  /// The columns of a transposed constant that come before these.
  size_t skipped = 0;
  /// Whether it is float32 that bfloat16 holds exactly: see is_widened_bfloat16().
  bool fits_bfloat16 = false;
};
using WeightSources = InlineList<WeightSource, 4>;

struct PackedWeights {
  Panels panels;
  size_t depth = 0;
  size_t columns = 0;

  /// From a column at which a panel starts.
  Panels from(size_t column) const {
    return {panels.data + (column * depth / (is_half(panels.packing) ? 2 : 1)), panels.packing};
  }
};

/// Whether it is a large float32 constant with nothing in its low halves, as the export of a
/// bfloat16 checkpoint is. Packing halves such weights, and changes no sum.
bool is_widened_bfloat16(Builder& builder, Value weights);

/// The matrices side by side, each starting a new panel. The layout suits any number of rows.
/// `keeps_float16` leaves large float16 weights so, for a step that reads each of them seldom.
PackedWeights pack_weights(Builder& builder, const WeightSources& sources, size_t depth,
                           bool keeps_float16 = false);

/// One panel of `columns` columns, padded with zeros, from rows of depth or from rows of columns.
void pack_panel(const Kernels& kernels, Rows<const float> source, bool transposed, size_t depth,
                size_t columns, float* panel);

}  // namespace tenon::onednn
