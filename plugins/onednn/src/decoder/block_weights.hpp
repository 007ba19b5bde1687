// Weights that are quantised in blocks: where a graph has them, and packing them as they are.
#pragma once

#include <optional>

#include "decoder/kernels.hpp"
#include "engine/builder.hpp"

namespace tenon::onednn {

/// How constants hold a [depth, columns] matrix.
struct BlockSource {
  /// In elements: between columns, and between steps of depth or between blocks.
  struct Strides {
    size_t column;
    size_t depth;
  };

  Value codes;
  Value scales;
  Value zeros;
  size_t bits = 0;
  size_t block = 0;
  size_t depth = 0;
  size_t columns = 0;
  Strides code_strides = {};
  Strides scale_strides = {};
  Strides zero_strides = {};
  /// Where `zeros` is omitted, and as an unsigned code.
  size_t usual_zero = 0;
};

/// For a MatMulNBits, or a MatMul by a blocked DequantizeLinear of constants, perhaps transposed.
std::optional<BlockSource> block_source(const Builder& builder, Node product);

BlockPanels pack_blocks(Builder& builder, const BlockSource& source);

}  // namespace tenon::onednn
