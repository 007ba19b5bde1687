#include "steps/product.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::onednn {
namespace {

/// How a product is cut into tasks, each of which works within the second-level cache.
struct Blocks {
  Blocks(const Builder& builder, size_t rows, const PackedWeights& weights) {
    constexpr size_t kCachedFloats = size_t{48} << 10U;
    constexpr size_t kMostRows = 216;
    constexpr size_t kMostColumns = 192;
    // This many rows take as long to multiply as their weights take to arrive from memory.
    constexpr size_t kRowsOfOneThread = 48;
    constexpr size_t kTasksOfOneThread = 12;
    constexpr size_t kLeastColumns = 32;
    constexpr size_t kLeastTaskWork = size_t{1} << 17U;

    const size_t weight_count = weights.depth * weights.columns;
    // With few rows, the time goes to reading the weights.
    const size_t work = std::max(rows, kTileRows) * weight_count;
    const size_t threads = std::clamp<size_t>(work / kLeastTaskWork, 1, builder.team().size());
    const size_t panels = divide_up(weights.columns, builder.kernels().panel_width);
    const size_t tiles = divide_up(rows, kTileRows);

    if (weight_count <= kCachedFloats && tiles >= 4 * threads) {
      const size_t fitting =
          std::max<size_t>(24, kCachedFloats / (weights.depth + weights.columns));
      down = std::min(round_up(divide_up(rows, fitting), threads), tiles);
      return;
    }
    // A thread that keeps its rows from layer to layer finds them in its own cache.
    down = divide_up(rows, kMostRows);
    if (rows >= threads * kRowsOfOneThread) down = round_up(down, threads);
    across = divide_up(weights.columns, kMostColumns);
    if (threads > 1) {
      // Small tasks let a thread that runs slowly be helped.
      across = std::max(across, std::min(weights.columns / kLeastColumns,
                                         divide_up(threads * kTasksOfOneThread, down)));
    }
    while (down * across % threads != 0 && across < panels) ++across;
    if (down * across < threads) down = std::min(threads / across, tiles);
  }

  size_t down = 1;
  size_t across = 1;
};

/// Writes the patch under the window for each of some output pixels, as [taps, channels].
struct PatchGatherer {
  void gather(const Run& run, Range pixels, float* patch) const {
    size_t x = pixels.begin % output.width;
    size_t y = pixels.begin / output.width % output.height;
    size_t image = pixels.begin / output.width / output.height;
    for (size_t i = 0; i < pixels.size(); ++i) {
      patch = gather_one(run.at(input.place), image, y, x, patch);
      if (++x < output.width) continue;
      x = 0;
      if (++y < output.height) continue;
      y = 0;
      ++image;
    }
  }

  float* gather_one(const float* data, size_t image, size_t y, size_t x, float* patch) const {
    const auto taps = static_cast<size_t>(window.kernel[1]);
    const size_t run_length = taps * input.channels;
    // Coordinates in the padding wrap around, and so fail the comparisons.
    const size_t left = (x * window.strides[1]) - window.before[1];
    const bool whole = window.dilations[1] == 1 && left < input.width && left + taps <= input.width;
    for (int64_t ky = 0; ky < window.kernel[0]; ++ky, patch += run_length) {
      const size_t row = (y * window.strides[0]) + (ky * window.dilations[0]) - window.before[0];
      if (row < input.height && whole) {
        std::memcpy(patch, data + (input.pixel(image, row, left) * input.channels),
                    run_length * sizeof(float));
        continue;
      }
      std::fill_n(patch, run_length, 0.0F);
      for (size_t kx = 0; kx < taps && row < input.height; ++kx) {
        const size_t column = left + (kx * window.dilations[1]);
        if (column >= input.width) continue;
        std::copy_n(data + (input.pixel(image, row, column) * input.channels), input.channels,
                    patch + (kx * input.channels));
      }
    }
    return patch;
  }

  Images input;
  Window window;
  Images output;
};

}  // namespace

void Linear::apply(const Run& run, Rows<const float> input, size_t first_row, size_t rows,
                   size_t first_column, size_t columns, Rows<float> output) const {
  run.kernels.multiply({rows, columns, weights.depth, input, weights.from(first_column), output,
                        epilogue.bias == nullptr ? nullptr : epilogue.bias + first_column,
                        run.read(epilogue.addend).from(first_row, first_column),
                        epilogue.activation});
}

void emit_product(Builder& builder, const Matrix& input, const Linear& linear,
                  const Matrix& output) {
  const Blocks blocks(builder, input.rows, linear.weights);
  builder.emit("product", {input.place, linear.epilogue.addend.place, output.place}, 0,
               [=](const Run& run) {
                 run.team.run(blocks.down * blocks.across, [&](size_t task, size_t /*worker*/) {
                   const Range rows(input.rows, blocks.down, task / blocks.across, kTileRows);
                   const Range columns(output.columns, blocks.across, task % blocks.across,
                                       run.kernels.panel_width);
                   linear.apply(run, run.read(input).from(rows.begin), rows.begin, rows.size(),
                                columns.begin, columns.size(),
                                run.write(output).from(rows.begin, columns.begin));
                 });
               });
}

bool streams_weights(const Builder& builder, size_t rows, const WeightSource& source) {
  constexpr size_t kMostRows = 8;
  constexpr size_t kLeastWeights = size_t{1} << 18U;
  constexpr size_t kLeastColumns = 256;
  return rows <= kMostRows && source.value.size() >= kLeastWeights &&
         source.columns >= kLeastColumns && !source.transposed && source.scale == 1 &&
         !builder.allows_bfloat16();
}

void emit_streamed_product(Builder& builder, const Matrix& input, Value weights,
                           const Epilogue& epilogue, const Matrix& output) {
  // A task's outputs stay in the first-level cache, and it reads runs as long as that allows.
  constexpr size_t kTaskOutputs = 4096;
  const size_t tasks = std::min(
      round_up(divide_up(output.rows * output.columns, kTaskOutputs), builder.team().size()),
      output.columns / 64);
  builder.emit("streamed_product", {input.place, epilogue.addend.place, output.place}, 0,
               [=, data = weights.data<float>()](const Run& run) {
                 run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
                   const Range columns(output.columns, tasks, task, run.kernels.panel_width);
                   const size_t first = columns.begin;
                   run.kernels.multiply_unpacked(
                       {input.rows, columns.size(), input.columns, run.read(input),
                        Panels{data + first}, run.write(output).from(0, first),
                        epilogue.bias == nullptr ? nullptr : epilogue.bias + first,
                        run.read(epilogue.addend).from(0, first), epilogue.activation},
                       output.columns);
                 });
               });
}

void emit_patch_product(Builder& builder, const Images& input, const Window& window,
                        const Linear& linear, const Images& output) {
  const PatchGatherer gatherer = {input, window, output};
  const size_t depth = linear.weights.depth;
  const size_t pixels = output.pixels();
  const Blocks blocks(builder, pixels, linear.weights);

  if (blocks.down < builder.team().size() && blocks.across > 1) {
    // Threads share the few patches, and split the columns.
    const View patches = builder.allocate({static_cast<int64_t>(pixels * depth)});
    builder.emit("patches", {input.place, patches.place}, 0,
                 [=, place = patches.place](const Run& run) {
                   run.team.run(run.team.size(), [&](size_t task, size_t /*worker*/) {
                     const Range rows(pixels, run.team.size(), task);
                     gatherer.gather(run, rows, run.at(place) + (rows.begin * depth));
                   });
                 });
    return emit_product(builder, {patches.place, pixels, depth, depth}, linear, output.matrix());
  }

  const size_t most_rows = divide_up(divide_up(pixels, kTileRows), blocks.down) * kTileRows;
  builder.emit("patch_product", {input.place, linear.epilogue.addend.place, output.place},
               most_rows * depth, [=](const Run& run) {
                 run.team.run(blocks.down, [&](size_t task, size_t worker) {
                   const Range rows(pixels, blocks.down, task, kTileRows);
                   float* patches = run.workspace(worker);
                   gatherer.gather(run, rows, patches);
                   for (size_t i = 0; i < blocks.across; ++i) {
                     const Range columns(output.channels, blocks.across, i,
                                         run.kernels.panel_width);
                     linear.apply(run, {patches, depth}, rows.begin, rows.size(), columns.begin,
                                  columns.size(),
                                  run.write(output.matrix()).from(rows.begin, columns.begin));
                   }
                 });
               });
}

}  // namespace tenon::onednn
