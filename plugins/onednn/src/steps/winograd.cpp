#include "steps/winograd.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

constexpr size_t kMostPositions = 36;

size_t tile_count(const Images& output, size_t side) {
  return output.count * divide_up(output.height, side) * divide_up(output.width, side);
}

const WinogradKernels& transforms_for(const Kernels& kernels, size_t side) {
  return side == 2 ? kernels.winograd2 : kernels.winograd4;
}

/// The distance between the matrices of two positions: an odd number of cache lines, since the
/// transforms touch all positions at once.
size_t position_stride(size_t tiles, size_t channels) {
  return round_up(tiles * channels, 32) + 16;
}

/// [positions][panels][channels][panel_width]
const float* transformed_weights(Builder& builder, size_t side, Value weights) {
  const Kernels& kernels = builder.kernels();
  const size_t width = kernels.panel_width;
  const auto features = static_cast<size_t>(weights.dim(0));
  const auto channels = static_cast<size_t>(weights.dim(1));
  const size_t positions = (side + 2) * (side + 2);
  const size_t matrix = round_up(features, width) * channels;
  const Layout layout = {"winograd",
                         {static_cast<int64_t>(side), static_cast<int64_t>(width), weights.dim(1)}};
  return builder.stored<float>(layout, {weights}, positions * matrix, [&](float* all) {
    const FloatWeights filters(builder.region(), weights);
    builder.team().run(divide_up(features, width), [&](size_t panel, size_t /*worker*/) {
      const size_t first = panel * width;
      const size_t stride = position_stride(channels, width);
      std::vector<float> taps(channels * 9 * width);
      std::vector<float> staged(positions * stride);
      pack_panel(kernels, {filters.data() + (first * channels * 9), channels * 9}, true,
                 channels * 9, std::min(width, features - first), taps.data());
      drop_subnormals(taps.data(), taps.size());
      for (size_t c = 0; c < channels; ++c) {
        transforms_for(kernels, side).weights(&taps[c * 9 * width], {&staged[c * width], stride});
      }
      for (size_t p = 0; p < positions; ++p) {
        std::copy_n(&staged[p * stride], channels * width, all + (p * matrix) + (first * channels));
      }
    });
  });
}

/// The three stages, each for a range of tiles. Between them lies a [tiles, channels] matrix for
/// each position.
struct WinogradLayer {
  size_t positions() const { return (side + 2) * (side + 2); }
  /// For each worker: a pixel of zeros, a pixel to discard, and one patch.
  size_t spare_floats() const {
    return round_up(std::max(input.channels, output.channels), 16) + (9 * input.channels) +
           round_up(output.channels, 16);
  }
  float* discarded(float* spare) const { return spare + spare_floats() - output.channels; }

  void transform_input(const Run& run, Range tiles, Rows<float> transformed, float* spare) const {
    std::fill_n(spare, input.channels, 0.0F);
    std::array<const float*, kMostPositions> pixels = {};
    for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const Corner corner = corner_of(tile);
      size_t next = 0;
      for (size_t y = corner.y; y < corner.y + side + 2; ++y) {
        for (size_t x = corner.x; x < corner.x + side + 2; ++x) {
          pixels[next++] = padded_pixel(run, corner.image, y, x, spare);
        }
      }
      transforms_for(run.kernels, side)
          .input(pixels.data(), input.channels,
                 transformed.from(0, (tile - tiles.begin) * input_pitch));
    }
  }

  void multiply(const Run& run, size_t position, size_t tiles, Rows<float> from,
                Rows<float> to) const {
    const size_t matrix = round_up(output.channels, run.kernels.panel_width) * input.channels;
    run.kernels.multiply({tiles,
                          output_pitch,
                          input.channels,
                          {from.row(position), input_pitch},
                          {weights + (position * matrix)},
                          {to.row(position), output_pitch}});
  }

  void transform_output(const Run& run, Range tiles, Rows<float> products, float* spare) const {
    std::fill_n(spare, std::max(input.channels, output.channels), 0.0F);
    const Rows<const float> addend = run.read(epilogue.addend);
    const Activation& activation = epilogue.activation;
    const bool clamps = activation.function == Function::Clamp;
    std::array<float*, kMostPositions> pixels = {};
    std::array<const float*, kMostPositions> addends = {};
    for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const Corner corner = corner_of(tile);
      size_t count = 0;
      for (size_t y = corner.y; y < corner.y + side; ++y) {
        for (size_t x = corner.x; x < corner.x + side; ++x, ++count) {
          const bool inside = y < output.height && x < output.width;
          const size_t pixel = output.pixel(corner.image, y, x);
          pixels[count] = inside ? run.write(output.matrix()).row(pixel) : discarded(spare);
          addends[count] = inside && addend.data != nullptr ? addend.row(pixel) : spare;
        }
      }
      const bool finite =
          transforms_for(run.kernels, side)
              .output({products.data + ((tile - tiles.begin) * output_pitch), products.stride},
                      output.channels, epilogue.bias,
                      addend.data == nullptr ? nullptr : addends.data(),
                      clamps ? activation.alpha : -kInfinity, clamps ? activation.beta : kInfinity,
                      pixels.data());
      const bool done =
          (clamps || activation.function == Function::Identity) && !activation.rounding;
      if (finite && done) continue;
      for (size_t i = 0; i < count; ++i) {
        if (!finite) {
          convolve_directly(run, {corner.image, corner.y + (i / side), corner.x + (i % side)},
                            addends[i], pixels[i], spare);
        }
        run.kernels.activate(activation, pixels[i], pixels[i], output.channels);
      }
    }
  }

  struct Corner {
    size_t image, y, x;
  };

  Corner corner_of(size_t tile) const {
    const size_t across = divide_up(output.width, side);
    const size_t down = divide_up(output.height, side);
    return {tile / across / down, tile / across % down * side, tile % across * side};
  }

  const float* padded_pixel(const Run& run, size_t image, size_t y, size_t x,
                            const float* zeros) const {
    // Coordinates in the padding wrap around.
    if (y - top >= input.height || x - left >= input.width) return zeros;
    return run.read(input.matrix()).row(input.pixel(image, y - top, x - left));
  }

  /// The transforms would spread a NaN or an infinity over its whole tile.
  void convolve_directly(const Run& run, Corner at, const float* addend, float* pixel,
                         float* spare) const {
    const size_t depth = 9 * input.channels;
    float* patch = discarded(spare) - depth;
    for (size_t tap = 0; tap < 9; ++tap) {
      const float* source = padded_pixel(run, at.image, at.y + (tap / 3), at.x + (tap % 3), spare);
      for (size_t c = 0; c < input.channels; ++c) patch[(c * 9) + tap] = source[c];
    }
    for (size_t f = 0; f < output.channels; ++f) {
      pixel[f] = run.kernels.dot(patch, original_weights + (f * depth), depth) + addend[f] +
                 (epilogue.bias == nullptr ? 0 : epilogue.bias[f]);
    }
  }

  size_t side;
  Images input;
  size_t top, left;
  const float* weights;
  const float* original_weights;
  Epilogue epilogue;
  Images output;
  /// The channels of a transformed tile, in whole vectors.
  size_t input_pitch, output_pitch;
};

/// Each task takes a block of tiles through all three stages, in its own cache.
void emit_by_blocks(Builder& builder, const char* kind, const WinogradLayer& layer, size_t blocks) {
  const size_t tiles = tile_count(layer.output, layer.side);
  const size_t most = divide_up(tiles, blocks);
  const size_t in_stride = position_stride(most, layer.input_pitch);
  const size_t out_stride = position_stride(most, layer.output_pitch);
  // Each product overwrites inputs that earlier ones have used, which halves the memory touched.
  const size_t stride = std::max(in_stride, out_stride);
  const size_t matrices = (layer.positions() + 1) * stride;
  builder.emit(kind, {layer.input.place, layer.epilogue.addend.place, layer.output.place},
               (matrices + layer.spare_floats()) * sizeof(float), [=](const Run& run) {
                 run.team.run(blocks, [&](size_t block, size_t worker) {
                   const Range range(tiles, blocks, block);
                   const Rows<float> products = {run.workspace(worker), stride};
                   const Rows<float> transformed = products.from(1);
                   float* spare = products.data + matrices;
                   layer.transform_input(run, range, transformed, spare);
                   for (size_t p = 0; p < layer.positions(); ++p) {
                     layer.multiply(run, p, range.size(), transformed, products);
                   }
                   layer.transform_output(run, range, products, spare);
                 });
               });
}

/// With few tiles the threads split the positions instead, and so read each weight once.
void emit_by_stages(Builder& builder, const char* kind, const WinogradLayer& layer) {
  const size_t tiles = tile_count(layer.output, layer.side);
  const size_t in_stride = position_stride(tiles, layer.input_pitch);
  const size_t out_stride = position_stride(tiles, layer.output_pitch);
  const auto floats = static_cast<int64_t>(layer.positions() * (in_stride + out_stride));
  const Place shared = builder.allocate({floats}).place;
  builder.emit(
      kind, {layer.input.place, layer.epilogue.addend.place, layer.output.place, shared},
      layer.spare_floats() * sizeof(float), [=](const Run& run) {
        const Rows<float> transformed = {run.at(shared), in_stride};
        const Rows<float> products = {transformed.row(layer.positions()), out_stride};
        const size_t parts = std::min(tiles, 2 * run.team.size());
        run.team.run(parts, [&](size_t part, size_t worker) {
          const Range range(tiles, parts, part);
          layer.transform_input(run, range, transformed.from(0, range.begin * layer.input_pitch),
                                run.workspace(worker));
        });
        run.team.run(layer.positions(), [&](size_t position, size_t /*worker*/) {
          layer.multiply(run, position, tiles, transformed, products);
        });
        run.team.run(parts, [&](size_t part, size_t worker) {
          const Range range(tiles, parts, part);
          layer.transform_output(run, range, products.from(0, range.begin * layer.output_pitch),
                                 run.workspace(worker));
        });
      });
}

}  // namespace

size_t winograd_tile_side(const Builder& builder, const Images& input, const Window& window,
                          const Images& output) {
  const SpatialDims ones = {1, 1};
  if (!builder.settings().winograd || window.kernel != SpatialDims{3, 3} ||
      window.strides != ones || window.dilations != ones) {
    return 0;
  }
  if (std::min(input.channels, output.channels) < 16) return 0;

  // In multiplications for each pair of channels.
  const size_t fetch = builder.kernels().rows_of_a_fetch;
  size_t best = 0;
  size_t least = 9 * std::max(output.pixels(), fetch);
  for (const size_t side : {2, 4}) {
    const size_t cost = (side + 2) * (side + 2) * std::max(tile_count(output, side), fetch);
    if (cost * 5 >= least * 4) continue;
    best = side;
    least = cost;
  }
  return best;
}

void emit_winograd(Builder& builder, size_t side, const Images& input, const Window& window,
                   Value weights, const Epilogue& epilogue, const Images& output) {
  const WinogradLayer layer = {side,
                               input,
                               static_cast<size_t>(window.before[0]),
                               static_cast<size_t>(window.before[1]),
                               transformed_weights(builder, side, weights),
                               builder.floats(weights),
                               epilogue,
                               output,
                               round_up(input.channels, builder.kernels().lanes),
                               round_up(output.channels, builder.kernels().lanes)};
  const char* kind = side == 2 ? "winograd_2x2" : "winograd_4x4";
  const size_t tiles = tile_count(output, side);
  const size_t threads =
      builder.threads_for(tiles * layer.positions() * input.channels * output.channels);
  // Each block reads all of the weights, so many weights call for large blocks.
  const bool many_weights =
      layer.positions() * input.channels * output.channels > (size_t{1} << 20U);
  const size_t block = many_weights ? 66 : 30;
  if (threads > 1 && tiles * 3 < threads * block * 2) return emit_by_stages(builder, kind, layer);
  emit_by_blocks(builder, kind, layer, round_up(divide_up(tiles, block), threads));
}

}  // namespace tenon::onednn
