// The single-threaded Highway kernels of language models, as one table for each instruction set.
#pragma once

#include "kernels/kernels.hpp"

namespace tenon::onednn {

/// Weights of 4 or 8 bits, with a scale for each block of a column. A panel is its blocks in turn.
/// A block is its columns' scales, their zero points if it has any, and then rows of 32-bit words,
/// each of which holds consecutive unsigned codes of one column, low bits first.
struct BlockPanels {
  const std::byte* data = nullptr;
  size_t bits = 0;
  size_t block = 0;
  size_t blocks = 0;
  /// Of the scales and the zero points: the narrowest float that holds them all exactly.
  DType numbers = DType::Float32;
  /// Without them, the zero point is the middle code.
  bool has_zeros = false;

  size_t number_bytes() const { return numbers == DType::Float32 ? 4 : 2; }
  /// For one column.
  size_t header_bytes() const { return number_bytes() * (has_zeros ? 2 : 1); }
  size_t column_bytes() const { return blocks * (header_bytes() + (block * bits / 8)); }
};

/// Part of an input row, rounded to bytes.
struct ByteGroup {
  static constexpr size_t kDepth = 32;

  /// For 4-bit weights, each eight are in the order 0 2 4 6 1 3 5 7, as a word's nibbles unpack.
  int8_t codes[kDepth];
  float scale;
  /// The sum of the codes, and that sum times minus the weights' middle code.
  float sum;
  int32_t offset;
};

/// The same, unrounded.
struct FloatGroup {
  static constexpr size_t kDepth = 16;

  float values[kDepth];
  float sum;
};

/// output = (input * weights + bias + addend) * factor, for at most one panel of columns.
struct BlockProduct {
  size_t rows = 0;
  size_t columns = 0;
  /// Of ByteGroup or FloatGroup. The stride is in bytes.
  Rows<const std::byte> input;
  BlockPanels weights;
  Rows<float> output;
  const float* bias = nullptr;
  Rows<const float> addend = {};
  Rows<const float> factor = {};
};

/// One of the two ways to multiply by block weights.
struct BlockKernels {
  size_t group_depth;
  size_t group_bytes;
  /// Writes the groups of one row, padded with zeros to whole blocks of the weights.
  void (*prepare)(const float* row, size_t depth, const BlockPanels& weights, std::byte* groups);
  void (*multiply)(const BlockProduct& product);
};

/// Memory to fetch, a little with each row of a loop that is short of it.
struct Ahead {
  const std::byte* data = nullptr;
  size_t bytes_a_row = 0;
};

/// The largest of some scores, and the sum of exp(score - largest).
struct Exponentials {
  float largest;
  float sum;
};

struct DecoderKernels {
  /// The rows that a block product holds in registers.
  size_t tile_rows;
  BlockKernels on_floats;
  /// Its functions are null where the CPU has no product of bytes.
  BlockKernels on_bytes;

  /// Rotates the first `pairs` pairs of a head in place. `angles` are cosines, then sines.
  void (*rotate)(const float* angles, size_t pairs, bool interleaved, float* head);
  /// The products of a query with `count` rows of `size` elements.
  void (*score)(const float* query, const float* rows, size_t count, size_t size, float* scores,
                Ahead ahead);
  /// Replaces each score by exp(score - largest).
  Exponentials (*exponentiate)(float* scores, size_t count);
  /// The sum of such rows, each times its weight.
  void (*weigh)(const float* weights, const float* rows, size_t count, size_t size, float* output,
                Ahead ahead);
};

/// For the same instruction set.
const DecoderKernels& decoder_kernels(const Kernels& kernels);

}  // namespace tenon::onednn
