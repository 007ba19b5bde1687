// Products with constant weights: linear layers, and convolutions as products.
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

  /// Some columns of some rows, given where those rows start. `first_row` is for the addend.
  void apply(const Run& run, Rows<const float> input, size_t first_row, size_t rows,
             size_t first_column, size_t columns, Rows<float> output) const;
};

void emit_product(Builder& builder, const Matrix& input, const Linear& linear,
                  const Matrix& output);

/// Whether a product only streams through its weights, as a decoder's do. It is then as quick on
/// the constant itself, which saves the time and the memory of packing.
bool streams_weights(const Builder& builder, size_t rows, const WeightSource& source);
void emit_streamed_product(Builder& builder, const Matrix& input, Value weights,
                           const Epilogue& epilogue, const Matrix& output);

/// Multiplies the patches under a window, gathered a few at a time.
void emit_patch_product(Builder& builder, const Images& input, const Window& window,
                        const Linear& linear, const Images& output);

}  // namespace tenon::onednn
