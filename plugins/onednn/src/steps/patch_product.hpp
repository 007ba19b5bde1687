// The product that plain and transposed convolutions come down to.
#pragma once

#include "engine/weights.hpp"
#include "steps/convolution.hpp"

namespace tenon::onednn {

/// How a layer's groups lie in its panels.
struct Groups {
  Groups(const Kernels& kernels, const Convolution& convolution, bool may_share = true)
      : count(convolution.groups),
        channels(static_cast<size_t>(convolution.input.dims.back()) / count),
        features(static_cast<size_t>(convolution.output.dims.back()) / count),
        narrow(may_share && count > 1 && features < kernels.lanes &&
               kernels.lanes % features == 0 && channels <= features),
        pitch(narrow || count == 1 ? features : round_up(features, kernels.panel_width)) {}

  size_t count;
  /// Of each group.
  size_t channels;
  size_t features;
  /// Whether several share a vector. Otherwise each starts a panel.
  bool narrow;
  size_t pitch;
};

/// `index(group, feature, channel, tap)` finds a weight in the constant.
template <class Index>
PackedWeights pack_groups(Builder& builder, Layout layout, Value weights, const Groups& groups,
                          size_t taps, const Index& index) {
  const size_t width = builder.kernels().panel_width;
  const size_t depth = taps * groups.channels;
  const size_t columns = groups.count * groups.pitch;
  if (depth == 0) return {{}, 0, columns};
  for (const size_t number : {width, groups.count, groups.channels, groups.features}) {
    layout.numbers.push_back(static_cast<int64_t>(number));
  }
  const auto fill = [&](float* panels) {
    const FloatWeights source(builder.region(), weights);
    for (size_t column = 0; column < columns; ++column) {
      const size_t feature = column % groups.pitch;
      float* next = panels + (column / width * width * depth) + (column % width);
      for (size_t tap = 0; tap < taps && feature < groups.features; ++tap) {
        for (size_t channel = 0; channel < groups.channels; ++channel, next += width) {
          *next = source.data()[index(column / groups.pitch, feature, channel, tap)];
        }
      }
    }
    drop_subnormals(panels, round_up(columns, width) * depth);
  };
  return {{builder.stored<float>(layout, {weights}, round_up(columns, width) * depth, fill)},
          depth,
          columns};
}

/// A run is `run_length` elements from the pixel that a tap sees. `output` may have gaps.
void emit_patch_product(Builder& builder, const Sweep& sweep, size_t run_length,
                        const Groups& groups, const Linear& linear, const View& output,
                        Place panels = {});

}  // namespace tenon::onednn
