#include "steps/convolution.hpp"

#include <algorithm>
#include <numeric>

#include "engine/weights.hpp"
#include "steps/copy.hpp"
#include "steps/tap_sums.hpp"

namespace tenon::onednn {
namespace {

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

class ConvolutionStep {
 public:
  /// A run is `run_length` elements from the pixel that a tap sees. `output` may have gaps.
  ConvolutionStep(Builder& builder, const Sweep& sweep, size_t run_length, const Groups& groups,
                  const Linear& linear, const View& output, Place panels = {})
      : sweep_(sweep),
        run_length_(run_length),
        groups_(groups),
        linear_(linear),
        panels_(panels),
        output_(output.place),
        blocks_(builder, sweep.pixels(), linear.weights) {
    const size_t padding_size = std::max(run_length, sweep.channels);
    padding_ = builder.table<float>(padding_size);
    std::fill_n(padding_, padding_size, 0.0F);
    std::copy(output.strides.begin() + 1, output.strides.end() - 1,
              strides_.end() - (output.rank() - 2));
    strides_[0] = output.strides[0];
    if (const auto even = as_matrix(output, groups.count * groups.features)) {
      even_stride_ = even->stride;
    }
    if (groups.count > 1) blocks_.keep_columns_together(sweep.pixels());
    // Widely spaced taps often lie in the padding for a whole tile.
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto pad = static_cast<size_t>(std::max<int64_t>(sweep.window.before[axis], 0));
      skips_ = skips_ || (pad > 1 && 8 * pad > sweep.from[axis]);
    }
    constexpr size_t kMostStarts = 8192;
    chunk_ = round_up((kMostStarts / std::max<size_t>(sweep.taps(), 1)) + 1, kTileRows);
  }

  void emit(Builder& builder) const {
    builder.emit("convolution", {sweep_.input, panels_, linear_.epilogue.addend.place, output_},
                 chunk_ * sweep_.taps() * sizeof(float*), *this);
  }

  void operator()(const Run& run) const {
    run.team.at_most(blocks_.threads)
        .run(blocks_.down * blocks_.across, [&](size_t task, size_t worker) {
          const Range all = blocks_.rows_of(task, sweep_.pixels());
          const Range columns = blocks_.columns_of(task, groups_.features);
          for (Range rows = all; rows.begin < all.end; rows.begin = rows.end) {
            rows.end = std::min(all.end, rows.begin + chunk_);
            if (even_stride_ == 0) {
              rows.end = std::min(rows.end, round_up(rows.begin + 1, sweep_.to[2]));
            }
            compute(run, rows, columns, run.workspace<const float*>(worker));
          }
        });
  }

 private:
  /// From a pixel on: to the end of the output if its pixels are evenly spaced, else of its line.
  Rows<float> output_from(const Run& run, size_t pixel) const {
    if (even_stride_ != 0) return Rows<float>{run.at(output_), even_stride_}.from(pixel);
    size_t offset = 0;
    for (size_t axis = 3; axis-- > 0; pixel /= sweep_.to[axis]) {
      offset += pixel % sweep_.to[axis] * strides_[axis + 1];
    }
    return {run.at(output_) + offset + (pixel * strides_[0]), strides_[3]};
  }

  void compute(const Run& run, Range rows, Range columns, const float** starts) const {
    sweep_.locate(run.at(sweep_.input), padding_, rows, starts);
    const Rows<float> output = output_from(run, rows.begin);
    Linear linear = linear_;
    if (panels_) linear.weights.panels.data = run.at(panels_);
    for (size_t group = 0; group < (groups_.narrow ? 1 : groups_.count); ++group) {
      const size_t feature = (group * groups_.features) + columns.begin;
      Product product = linear.part(run, rows.begin, rows.size(), feature, columns.size(),
                                    output.from(0, feature));
      product.weights = linear.weights.from((group * groups_.pitch) + columns.begin);
      product.patches = {starts,
                         rows.size(),
                         sweep_.taps(),
                         run_length_,
                         group * groups_.channels,
                         skips_ ? padding_ : nullptr};
      if (groups_.narrow) {
        product.columns = linear_.weights.columns;
        run.kernels.multiply_groups(product, groups_.features);
      } else {
        run.kernels.multiply(product);
      }
    }
  }

  Sweep sweep_;
  size_t run_length_;
  Groups groups_;
  Linear linear_;
  /// If set, they stand for those of `linear_`.
  Place panels_;
  Place output_;
  Blocks blocks_;
  float* padding_;
  /// Of the output's images and its three axes.
  std::array<size_t, 4> strides_ = {};
  size_t even_stride_ = 0;
  bool skips_ = false;
  /// How many pixels are located at a time.
  size_t chunk_;
};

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

/// The taps of one axis of a transposed convolution that reach every stride-th output from `first`.
struct Phase {
  Phase() = default;
  Phase(const Window& window, size_t axis, int64_t first) {
    const int64_t stride = window.strides[axis];
    const int64_t dilation = window.dilations[axis];
    tap_step = stride / std::gcd(stride, dilation);
    const auto reach = [&] { return first + window.before[axis] - (first_tap * dilation); };
    while (first_tap < tap_step && reach() % stride != 0) ++first_tap;
    if (first_tap == tap_step || first_tap >= window.kernel[axis]) return;
    taps = ((window.kernel[axis] - first_tap - 1) / tap_step) + 1;
    first_input = reach() / stride;
    input_step = -(tap_step * dilation / stride);
  }

  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  /// What the first output sees at the first tap, and how that moves with each further tap.
  int64_t first_input = 0;
  int64_t input_step = 0;
};

void emit_phase(Builder& builder, const Convolution& convolution, size_t position) {
  const Window& given = convolution.window;
  const size_t rank = given.rank();
  std::array<Phase, 3> phases;
  Window window;
  View output = convolution.output;
  Layout layout = {"transposed panels"};
  for (size_t axis = 0; axis < rank; position /= given.strides[axis++]) {
    const int64_t stride = given.strides[axis];
    const int64_t first = static_cast<int64_t>(position) % stride;
    const int64_t size = output.dims[axis + 1];
    if (first >= size) return;
    output = output.sliced(axis + 1, first, ((size - first - 1) / stride) + 1, stride);
    const Phase& phase = phases[axis] = Phase(given, axis, first);
    window.kernel.push_back(phase.taps);
    window.strides.push_back(1);
    window.dilations.push_back(phase.input_step);
    window.before.push_back(-phase.first_input);
    for (const int64_t number : {given.kernel[axis], phase.first_tap, phase.tap_step}) {
      layout.numbers.push_back(number);
    }
  }

  const Sweep sweep(window, convolution.input, output.dims);
  const Groups groups(builder.kernels(), convolution);
  const auto index = [&](size_t group, size_t feature, size_t channel, size_t tap) {
    size_t within = 0;
    size_t taps = 1;
    for (size_t axis = rank; axis-- > 0; tap /= phases[axis].taps, taps *= given.kernel[axis]) {
      within += (phases[axis].first_tap + (tap % phases[axis].taps * phases[axis].tap_step)) * taps;
    }
    return (((((group * groups.channels) + channel) * groups.features) + feature) * taps) + within;
  };
  const Linear linear = {
      pack_groups(builder, layout, convolution.weights, groups, sweep.taps(), index),
      convolution.epilogue};
  ConvolutionStep(builder, sweep, groups.channels, groups, linear, output).emit(builder);
}

/// Whether each input pixel makes its own block of the output, of too few features to fill panels.
bool tiles_with_few_features(const Builder& builder, const Convolution& convolution) {
  const Window& window = convolution.window;
  if (convolution.groups > 1 || window.rank() != 2 || window.kernel != window.strides) return false;
  for (size_t axis = 0; axis < 2; ++axis) {
    if (window.dilations[axis] != 1 || window.before[axis] != 0 ||
        convolution.output.dims[axis + 1] !=
            convolution.input.dims[axis + 1] * window.kernel[axis]) {
      return false;
    }
  }
  return static_cast<size_t>(convolution.output.dims.back()) < builder.kernels().lanes;
}

/// One product gives all of a block, as [features, taps], and a copy spreads the blocks out.
void emit_tiling(Builder& builder, const Convolution& convolution) {
  const Dims& from = convolution.input.dims;
  const SpatialDims& kernel = convolution.window.kernel;
  const int64_t features = convolution.output.dims.back();
  const auto taps = static_cast<size_t>(kernel[0] * kernel[1]);
  const size_t columns = static_cast<size_t>(features) * taps;
  Epilogue epilogue = convolution.epilogue;
  if (const float* given = epilogue.bias) {
    auto* bias = builder.table<float>(columns);
    for (size_t c = 0; c < columns; ++c) bias[c] = given[c / taps];
    epilogue.bias = bias;
  }
  const Matrix input = builder.matrix(convolution.input, static_cast<size_t>(from[3]));
  const View blocks = builder.allocate({from[0], from[1], from[2], features, kernel[0], kernel[1]});
  emit_product(builder, input,
               {pack_weights(builder, {{convolution.weights, columns}}, input.columns), epilogue},
               *as_matrix(blocks, columns));
  const View spread = blocks.permuted({0, 1, 4, 2, 5, 3});
  emit_copy(builder, spread, View::row_major(convolution.output.place, spread.dims));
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
  ConvolutionStep(builder, sweep, groups.channels, groups, linear, narrow.output).emit(builder);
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
  ConvolutionStep(builder, sweep, joined.taps * groups.channels, groups, linear, convolution.output,
                  panels)
      .emit(builder);
}

void emit_transposed_convolution(Builder& builder, const Convolution& convolution) {
  if (tiles_with_few_features(builder, convolution)) return emit_tiling(builder, convolution);
  size_t positions = 1;
  for (const int64_t stride : convolution.window.strides) positions *= static_cast<size_t>(stride);
  for (size_t position = 0; position < positions; ++position) {
    emit_phase(builder, convolution, position);
  }
}

}  // namespace tenon::onednn
