// What the kernels on 8-bit values are given. Values are unsigned, and weights are signed.
#pragma once

#include "kernels/kernels.hpp"

namespace tenon::onednn {

/// A kernel may read this far past the bytes that it needs, and multiplies them by 0.
inline constexpr size_t kByteSlack = 64;

/// Run j of row i starts at starts[j * pitch + i] + offset.
struct BytePatches {
  const uint8_t* const* starts = nullptr;
  size_t pitch = 0;
  size_t runs = 0;
  /// In bytes.
  size_t run_length = 0;
  size_t offset = 0;
};

/// One more step over a word of the input, for weights that its own step could not hold.
struct ExtraStep {
  uint32_t run;
  /// In bytes.
  uint32_t offset;
};

/// Weights less their zero points, as [panels][depth][panel_width] 32-bit words.
struct BytePanels {
  Packing packing = Packing::Bytes;
  size_t depth = 0;
  const int32_t* words = nullptr;
  /// Padded to whole panels.
  const int32_t* column_sums = nullptr;
  /// Panel i has the extra steps [first_extra[i], first_extra[i + 1]), each with a row of words.
  const uint32_t* first_extra = nullptr;
  const ExtraStep* extras = nullptr;
  const int32_t* extra_words = nullptr;
};

/// byte = round(clamp(x / scale, low, high)) + zero
struct ByteRounding {
  float scale = 0;
  float low = 0;
  float high = 0;
  int32_t zero = 0;
};

/// How a layer's real results become bytes.
struct Requantization {
  ByteRounding first;
  /// With an addend, `second` rounds this: (first byte - first.zero) * own_scale +
  /// (addend - addend_zero) * addend_scale.
  ByteRounding second = {};
  float own_scale = 0;
  float addend_scale = 0;
  float addend_zero = 0;
};

/// real = (sum + whole_bias) * input_scale * scale + bias, with a scale and biases for each column.
struct ByteScaling {
  int32_t input_zero = 0;
  float input_scale = 1;
  /// With none, the results are the int32 sums.
  const float* scales = nullptr;
  bool scales_vary = false;
  const int32_t* whole_bias = nullptr;
  const float* bias = nullptr;
};

struct ByteProduct {
  size_t rows = 0;
  size_t columns = 0;
  BytePatches patches = {};
  BytePanels weights = {};
  size_t first_panel = 0;
  ByteScaling scaling = {};
  /// One pair is set: floats, or int32 in their place, or else bytes. Addends may be absent.
  Rows<float> output = {};
  Rows<const float> addend = {};
  Rows<uint8_t> bytes = {};
  Rows<const uint8_t> byte_addend = {};
  Requantization requantization = {};
};

/// A block is 4 * lanes channels, whose numbers lie in four vectors in the order of
/// channel_in_block(). It holds each group of taps, and then a BlockPart each.
struct ByteDepthwise {
  enum BlockPart : uint8_t { Sums, WholeBias, Scales, Bias, PartCount };

  /// A run is a pixel.
  BytePatches patches;
  size_t pixels;
  /// Bytes hold four taps in a word, and Words hold two.
  Packing packing;
  const int32_t* blocks;
  int32_t input_zero;
  float input_scale;
  ByteRounding rounding;
  uint8_t* output;
};

/// Interleaving works within 16 bytes, which spreads neighbouring channels over the four vectors.
constexpr size_t channel_in_block(size_t vector, size_t lane) {
  return (lane / 4 * 16) + (vector * 4) + (lane % 4);
}

struct ByteKernels {
  void (*multiply)(const ByteProduct& product);
  /// Null where bytes are no quicker than floats.
  void (*depthwise)(const ByteDepthwise& job);
  /// For each pixel, the largest of its runs.
  void (*pool)(const BytePatches& patches, size_t pixels, uint8_t* output);
  /// Writes each row's runs side by side as int16, and up to kByteSlack bytes after the last row.
  void (*widen_patches)(const BytePatches& patches, size_t rows, Rows<int16_t> output);
  /// The table has 256 entries. It may work in place.
  void (*look_up)(const uint8_t* table, const uint8_t* input, uint8_t* output, size_t count);
  /// These two give what QuantizeLinear and DequantizeLinear do.
  void (*quantize)(const float* input, float scale, float zero, float if_nan, uint8_t* output,
                   size_t count);
  void (*dequantize)(const uint8_t* input, float scale, float zero, float* output, size_t count);
};

}  // namespace tenon::onednn
