#include "steps/convolution.hpp"

#include "steps/copy.hpp"
#include "steps/patch_product.hpp"
#include "steps/tap_sums.hpp"

namespace tenon::onednn {
namespace {

/// Copies computed weights into panels. The columns that pad a panel are never stored.
Place pack_computed(Builder& builder, Value weights, const Groups& groups, size_t taps) {
  const auto number = [](size_t size) { return static_cast<int64_t>(size); };
  const int64_t width = number(builder.kernels().panel_width);
  const int64_t features = number(groups.features);
  const View given =
      builder.reshaped(builder.view(weights),
                       {number(groups.count), features, number(groups.channels), number(taps)});
  const View panels = builder.allocate({number(groups.count), (features + width - 1) / width,
                                        number(taps), number(groups.channels), width});
  const auto copy = [&](int64_t first, int64_t count, int64_t columns) {
    if (count * columns == 0) return;
    const View to = panels.sliced(1, first, count).sliced(4, 0, columns).permuted({0, 1, 4, 3, 2});
    emit_copy(builder, *given.sliced(1, first * width, count * columns).reshaped(to.dims), to);
  };
  copy(0, features / width, width);
  copy(features / width, 1, features % width);
  return panels.place;
}

/// A copy with the padding of the last spatial axis written out.
View with_padded_lines(Builder& builder, const View& input, int64_t before, int64_t after,
                       const View& filler) {
  if (before + after == 0) return builder.row_major(input);
  const size_t axis = input.rank() - 2;
  const int64_t width = input.dims[axis];
  Dims dims = input.dims;
  dims[axis] += before + after;
  const View padded = builder.allocate(dims, input.place.dtype);
  emit_copy(builder, input, padded.sliced(axis, before, width));
  for (const View& side :
       {padded.sliced(axis, 0, before), padded.sliced(axis, before + width, after)}) {
    if (side.size() > 0) emit_copy(builder, filler.broadcast_to(side.dims), side);
  }
  return padded;
}

/// Whether the features are so few that those of a whole line of taps take far fewer vectors.
bool fills_few_lanes(const Builder& builder, const Convolution& convolution) {
  constexpr int64_t kLeastChannels = 16;
  const auto taps = static_cast<size_t>(convolution.window.kernel.back());
  const auto features = static_cast<size_t>(convolution.output.dims.back());
  return convolution.groups == 1 && convolution.window.strides.back() == 1 &&
         convolution.input.dims.back() >= kLeastChannels &&
         builder.is_weights(convolution.weights) &&
         2 * divide_up(taps * features, builder.kernels().lanes) <= taps;
}

/// The taps of the last axis become features of a layer that is one tap wide.
void emit_by_taps(Builder& builder, const Convolution& given) {
  const auto taps = static_cast<size_t>(given.window.kernel.back());
  const auto features = static_cast<size_t>(given.output.dims.back());
  Convolution narrow = {builder.row_major(given.input), given.window, 1, given.weights, {}, {}};
  narrow.window.kernel.back() = 1;
  narrow.window.before.back() = narrow.window.after.back() = 0;
  Dims dims = given.output.dims;
  dims[dims.size() - 2] = given.input.dims[dims.size() - 2];
  dims.back() = static_cast<int64_t>(taps * features);
  narrow.output = builder.allocate(dims);

  const Groups groups(builder.kernels(), narrow);
  const Sweep sweep(narrow.window, narrow.input, dims);
  const auto index = [&](size_t /*group*/, size_t column, size_t channel, size_t line) {
    return (((((column % features * groups.channels) + channel) * sweep.taps()) + line) * taps) +
           (column / features);
  };
  const Layout layout = {"panels by taps", {static_cast<int64_t>(taps)}};
  const Linear linear = {pack_groups(builder, layout, given.weights, groups, sweep.taps(), index),
                         {}};
  emit_patch_product(builder, sweep, groups.channels, groups, linear, narrow.output);
  emit_tap_sums(builder, given, narrow.output);
}

}  // namespace

JoinedTaps join_taps(Builder& builder, const View& input, const Window& window, size_t groups,
                     const View& filler) {
  // Neighbouring taps make one run, unless padding may lie among them. Runs of a few channels
  // alone would be so short that writing the padding out pays.
  constexpr int64_t kFewChannels = 16;
  const int64_t pads = window.before.back() + window.after.back();
  const bool joins =
      groups == 1 && window.dilations.back() == 1 &&
      (pads == 0 || (input.dims.back() < kFewChannels && pads <= 2 * window.kernel.back()));
  if (!joins) return {builder.row_major(input), window, 1};
  JoinedTaps joined = {
      with_padded_lines(builder, input, window.before.back(), window.after.back(), filler), window,
      static_cast<size_t>(window.kernel.back())};
  joined.window.kernel.back() = 1;
  joined.window.before.back() = 0;
  return joined;
}

void emit_convolution(Builder& builder, const Convolution& convolution) {
  if (fills_few_lanes(builder, convolution)) return emit_by_taps(builder, convolution);
  const bool is_computed = !builder.is_weights(convolution.weights);
  const Groups groups(builder.kernels(), convolution, !is_computed);
  const size_t depth = convolution.weights.size() / (groups.count * groups.features);
  const size_t taps = depth / groups.channels;
  const auto index = [&](size_t group, size_t feature, size_t channel, size_t tap) {
    return (((group * groups.features) + feature) * depth) + (channel * taps) + tap;
  };
  Linear linear = {{{}, depth, groups.count * groups.pitch}, convolution.epilogue};
  Place panels;
  if (is_computed) {
    panels = pack_computed(builder, convolution.weights, groups, taps);
  } else if (groups.count == 1) {
    linear.weights =
        pack_weights(builder, {{convolution.weights, groups.features, true, taps}}, depth);
  } else {
    linear.weights =
        pack_groups(builder, {"grouped panels"}, convolution.weights, groups, taps, index);
  }
  const JoinedTaps joined =
      join_taps(builder, convolution.input, convolution.window, groups.count, builder.scalar(0));
  const Sweep sweep(joined.window, joined.input, convolution.output.dims);
  emit_patch_product(builder, sweep, joined.taps * groups.channels, groups, linear,
                     convolution.output, panels);
}

}  // namespace tenon::onednn
