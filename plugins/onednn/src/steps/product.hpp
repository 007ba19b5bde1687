// Products with constant weights: linear layers and 1x1 convolutions.
#pragma once

#include "steps/packing.hpp"
#include "steps/window.hpp"

namespace tenon::onednn {

/// activation(result + bias + addend), done while a layer's result is in registers or in cache.
struct Epilogue {
  const float* bias = nullptr;
  Matrix addend = {};
  Activation activation = {};
};

struct Linear {
  PackedWeights weights;
  Epilogue epilogue;

  /// Some columns of some rows, with no input yet. `first_row` is for the addend.
  Product part(const Run& run, size_t first_row, size_t rows, size_t first_column, size_t columns,
               Rows<float> output) const;
  /// Computes such a part, given where its rows start.
  void apply(const Run& run, Rows<const float> input, size_t first_row, size_t rows,
             size_t first_column, size_t columns, Rows<float> output) const;
};

/// How a product is cut into tasks, each of which works within the second-level cache.
struct Blocks {
  Blocks(const Builder& builder, size_t rows, const PackedWeights& weights);

  /// Gives each task all of the columns, as a layer with groups needs.
  void keep_columns_together(size_t rows);

  Range rows_of(size_t task, size_t rows) const { return {rows, down, task / across, kTileRows}; }
  Range columns_of(size_t task, size_t columns) const {
    return {columns, across, task % across, unit_};
  }

  size_t threads = 1;
  size_t down = 1;
  size_t across = 1;

 private:
  /// Columns are cut at multiples of this.
  size_t unit_ = 1;
};

void emit_product(Builder& builder, const Matrix& input, const Linear& linear,
                  const Matrix& output);

/// Whether a product only streams through its weights, as a decoder's do. It is then as quick on
/// the constant itself, which saves the time and the memory of packing.
bool streams_weights(const Builder& builder, size_t rows, const WeightSource& source);
void emit_streamed_product(Builder& builder, const Matrix& input, Value weights,
                           const Epilogue& epilogue, const Matrix& output);

}  // namespace tenon::onednn
