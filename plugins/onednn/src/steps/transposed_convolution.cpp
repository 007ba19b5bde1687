// Transposed convolutions, as plain ones that each fill a part of the output.
#include <algorithm>
#include <numeric>

#include "steps/copy.hpp"
#include "steps/patch_product.hpp"

namespace tenon::onednn {
namespace {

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
  emit_patch_product(builder, sweep, groups.channels, groups, linear, output);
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

}  // namespace

void emit_transposed_convolution(Builder& builder, const Convolution& convolution) {
  if (tiles_with_few_features(builder, convolution)) return emit_tiling(builder, convolution);
  size_t positions = 1;
  for (const int64_t stride : convolution.window.strides) positions *= static_cast<size_t>(stride);
  for (size_t position = 0; position < positions; ++position) {
    emit_phase(builder, convolution, position);
  }
}

}  // namespace tenon::onednn
