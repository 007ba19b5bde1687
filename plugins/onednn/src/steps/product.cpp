#include "steps/product.hpp"

#include <algorithm>

namespace tenon::onednn {

Blocks::Blocks(const Builder& builder, size_t rows, const PackedWeights& weights) {
  constexpr size_t kCachedFloats = size_t{48} << 10U;
  constexpr size_t kMostRows = 216;
  constexpr size_t kMostColumns = 192;
  // This many rows take as long to multiply as their weights take to arrive from memory.
  constexpr size_t kRowsOfOneThread = 48;
  constexpr size_t kTasksOfOneThread = 12;
  constexpr size_t kLeastColumns = 32;

  const size_t weight_count = weights.depth * weights.columns;
  // With few rows, the time goes to reading the weights.
  threads = builder.threads_for(std::max(rows, kTileRows) * weight_count);
  const size_t tiles = divide_up(rows, kTileRows);
  const Kernels& kernels = builder.kernels();
  const bool has_work_for_all =
      weights.columns >= threads * kernels.tile_width || rows >= threads * kRowsOfOneThread;
  unit_ = has_work_for_all ? kernels.tile_width : kernels.panel_width;
  const size_t units = divide_up(weights.columns, unit_);

  if (weight_count <= kCachedFloats && tiles >= 4 * threads) {
    const size_t fitting = std::max<size_t>(24, kCachedFloats / (weights.depth + weights.columns));
    down = std::min(round_up(divide_up(rows, fitting), threads), tiles);
    return;
  }
  // A thread that keeps its rows from layer to layer finds them in its own cache.
  down = divide_up(rows, kMostRows);
  if (rows >= threads * kRowsOfOneThread) down = round_up(down, threads);
  across = divide_up(weights.columns, kMostColumns);
  if (threads > 1) {
    // Small tasks let a thread that runs slowly be helped.
    across = std::max(across, std::min(weights.columns / std::max(kLeastColumns, unit_),
                                       divide_up(threads * kTasksOfOneThread, down)));
  }
  while (down * across % threads != 0 && across < units) ++across;
  if (down * across < threads) down = std::min(threads / across, tiles);
}

void Blocks::keep_columns_together(size_t rows) {
  down = std::min(down * across, divide_up(rows, kTileRows));
  across = 1;
}

Product Linear::part(const Run& run, size_t first_row, size_t rows, size_t first_column,
                     size_t columns, Rows<float> output) const {
  return {rows,
          columns,
          weights.depth,
          {},
          weights.from(first_column),
          output,
          epilogue.bias == nullptr ? nullptr : epilogue.bias + first_column,
          run.read(epilogue.addend).from(first_row, first_column),
          epilogue.activation};
}

void Linear::apply(const Run& run, Rows<const float> input, size_t first_row, size_t rows,
                   size_t first_column, size_t columns, Rows<float> output) const {
  Product product = part(run, first_row, rows, first_column, columns, output);
  product.input = input;
  run.kernels.multiply(product);
}

void emit_product(Builder& builder, const Matrix& input, const Linear& linear,
                  const Matrix& output) {
  const Blocks blocks(builder, input.rows, linear.weights);
  builder.emit("product", {input.place, linear.epilogue.addend.place, output.place}, 0,
               [=](const Run& run) {
                 run.team.at_most(blocks.threads)
                     .run(blocks.down * blocks.across, [&](size_t task, size_t /*worker*/) {
                       const Range rows = blocks.rows_of(task, input.rows);
                       const Range columns = blocks.columns_of(task, output.columns);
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
         source.value.is_constant() && source.value.dtype() == DType::Float32 &&
         !source.fits_bfloat16 && !builder.settings().bfloat16;
}

namespace {

/// Threads that shared narrow weights by columns would each read a part of every page. Here each
/// reads whole rows, and their sums are added afterwards.
void emit_streamed_by_depth(Builder& builder, const Matrix& input, const float* weights,
                            const Epilogue& epilogue, const Matrix& output) {
  // Fixed, so that the sums do not depend on the number of threads.
  constexpr size_t kParts = 4;
  const size_t across =
      std::min(divide_up(builder.settings().threads, kParts), output.columns / 64);
  const size_t size = output.rows * output.columns;
  const Place partial = builder.allocate({static_cast<int64_t>(kParts * size)}).place;
  builder.emit(
      "streamed_product", {input.place, partial, epilogue.addend.place, output.place}, 0,
      [=](const Run& run) {
        run.team.run(kParts * across, [&](size_t task, size_t /*worker*/) {
          const Range depth(input.columns, kParts, task / across, 4);
          const Range columns(output.columns, across, task % across, run.kernels.panel_width);
          run.kernels.multiply_unpacked(
              {input.rows, columns.size(), depth.size(), run.read(input).from(0, depth.begin),
               Panels{weights + (depth.begin * output.columns) + columns.begin},
               Rows<float>{run.at(partial) + (task / across * size) + columns.begin,
                           output.columns}},
              output.columns);
        });
        for (size_t r = 0; r < output.rows; ++r) {
          constexpr float kOne = 1;
          float* row = run.write(output).row(r);
          run.kernels.sum_rows({run.at(partial) + (r * output.columns), size}, kParts, &kOne, false,
                               row, output.columns);
          for (const float* term : {epilogue.bias, run.read(epilogue.addend).from(r).data}) {
            if (term == nullptr) continue;
            run.kernels.combine(Arithmetic::Add, row, true, term, true, row, output.columns);
          }
          run.kernels.activate(epilogue.activation, row, row, output.columns);
        }
      });
}

}  // namespace

void emit_streamed_product(Builder& builder, const Matrix& input, Value weights,
                           const Epilogue& epilogue, const Matrix& output) {
  // A task's outputs stay in the first-level cache, and it reads runs as long as that allows.
  constexpr size_t kTaskOutputs = 4096;
  if (output.rows * output.columns <= kTaskOutputs) {
    return emit_streamed_by_depth(builder, input, builder.floats(weights), epilogue, output);
  }
  const size_t tasks = std::min(
      round_up(divide_up(output.rows * output.columns, kTaskOutputs), builder.settings().threads),
      output.columns / 64);
  builder.emit("streamed_product", {input.place, epilogue.addend.place, output.place}, 0,
               [=, data = builder.floats(weights)](const Run& run) {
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

}  // namespace tenon::onednn
