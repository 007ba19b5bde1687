// The single-threaded Highway kernels, as one table for each instruction set. Strides count
// elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tenon/kit/activation.hpp>

namespace tenon::onednn {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// The rows that the product kernel holds in registers.
inline constexpr size_t kTileRows = 6;

using kit::Function;
using plugin::DType;
inline constexpr size_t kFunctionCount = static_cast<size_t>(Function::ThresholdedRelu) + 1;

/// round(clamp(x / scale, low, high)) * factor + offset: QuantizeLinear, alone or with the
/// DequantizeLinear after it. The default one does nothing.
struct Rounding {
  float scale = 0;
  float low = 0;
  float high = 0;
  /// In place of the rounded number.
  float if_nan = 0;
  float factor = 1;
  float offset = 0;
  /// Multiplying by 1 / scale is quicker, and as good where x already has a rounding error.
  bool divides = true;

  explicit operator bool() const { return scale != 0; }
};

/// A function, and then a rounding.
struct Activation {
  Function function = Function::Identity;
  float alpha = 0;
  float beta = 0;
  Rounding rounding = {};

  bool is_identity() const { return function == Function::Identity && !rounding; }
};

/// Larger and Smaller keep a NaN, Leak is PRelu, and the comparisons give 1 or 0.
enum class Arithmetic : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Larger,
  Smaller,
  Power,
  Leak,
  Less,
  AtMost,
  Equal,
};
inline constexpr size_t kArithmeticCount = static_cast<size_t>(Arithmetic::Equal) + 1;

template <class T>
struct Rows {
  T* data = nullptr;
  size_t stride = 0;

  T* row(size_t index) const { return data + (index * stride); }
  /// Absent rows stay absent.
  Rows from(size_t first_row, size_t first_column = 0) const {
    return {data == nullptr ? nullptr : row(first_row) + first_column, stride};
  }
};

/// What each 32-bit word of a panel holds. With integers the input's words hold as many steps of
/// depth, unsigned.
enum class Packing {
  Float32,
  /// Two neighbouring columns.
  Float16,
  /// Column i in the low half, and column i + lanes in the high.
  BFloat16,
  /// Two steps of depth, as int16.
  Words,
  /// Four steps of depth, as int8, of which each pair sums to at most 128 in magnitude.
  SmallBytes,
  /// Any four.
  Bytes,
};
constexpr bool is_half(Packing packing) {
  return packing == Packing::Float16 || packing == Packing::BFloat16;
}
constexpr bool is_integer(Packing packing) { return packing >= Packing::Words; }

/// A right-hand matrix as [columns / panel_width][depth][panel_width], padded with zeros.
struct Panels {
  const float* data = nullptr;
  Packing packing = Packing::Float32;
};

struct Limits {
  float low;
  float high;
};

/// The rows of a matrix that is never written out: each is a few runs of an image's elements.
struct Patches {
  /// Run j of row i starts at starts[j * pitch + i] + offset.
  const float* const* starts = nullptr;
  size_t pitch = 0;
  size_t runs = 0;
  size_t run_length = 0;
  size_t offset = 0;
  /// If set, a run of zeros that is common enough to look out for.
  const float* skipped = nullptr;
};

struct Tap {
  size_t index;
  float weight;
};

/// output = activation(input * weights + bias + addend)
struct Product {
  size_t rows = 0;
  size_t columns = 0;
  size_t depth = 0;
  Rows<const float> input;
  Panels weights;
  Rows<float> output;
  const float* bias = nullptr;
  Rows<const float> addend = {};
  Activation activation = {};
  /// If set, they stand for `input`.
  Patches patches = {};
};

/// One panel's worth of channels of a depthwise convolution.
struct Depthwise {
  /// Lines of `input_width` pixels, with the padding written out. A pixel is a panel wide, or a
  /// tile.
  Rows<const float> input;
  size_t input_width;
  /// [kernel_height][kernel_width][panel_width]
  const float* weights;
  const float* bias;
  size_t kernel_height, kernel_width;
  size_t stride_y, stride_x;
  size_t dilation_y, dilation_x;
  /// A row is a pixel, and a whole panel is written to each.
  Rows<float> output;
  size_t height, width;
  Activation activation;
};

/// Winograd's F(n x n, 3x3). A transformed tile has a row for each of its (n + 2)^2 positions.
struct WinogradKernels {
  /// From nine taps of one panel each.
  void (*weights)(const float* taps, Rows<float> transformed);
  void (*input)(const float* const* pixels, size_t channels, Rows<float> transformed);
  /// Writes n x n pixels, after adding `addends` (null, or as many) and clamping. False if a value
  /// was not finite.
  bool (*output)(Rows<const float> transformed, size_t channels, const float* bias,
                 const float* const* addends, float low, float high, float* const* pixels);
};

struct ByteKernels;

struct Kernels {
  const char* isa;
  size_t lanes;
  /// Two vectors.
  size_t panel_width;
  /// The columns that a product takes at once: one panel or two.
  size_t tile_width;
  /// The quickest packing of 8-bit weights. Words can always be used too.
  Packing byte_packing;
  const ByteKernels* bytes;

  void (*multiply)(const Product& product);
  /// For a few rows: the weights are a plain matrix, whose rows are `weights_stride` apart.
  void (*multiply_unpacked)(const Product& product, size_t weights_stride);
  /// Of patches and float32 panels, for a convolution whose groups share a vector: `group_features`
  /// divides `lanes`, and a run is one group's channels, which are no more than that.
  void (*multiply_groups)(const Product& product, size_t group_features);
  void (*depthwise)(const Depthwise& job);
  /// For each pixel, the sum of its runs times its factor; with no factors, the largest of them.
  void (*pool)(const Patches& patches, size_t pixels, const float* factors, float* output);
  /// Each of `count` rows is a weighted sum of two of `input`. A second of weight 0 is not read.
  void (*blend)(const float* input, const Tap* taps, size_t count, size_t width, float* output);
  /// Copies a panel's width from each row.
  void (*copy_panel)(Rows<const float> from, size_t rows, Rows<float> to);
  /// A transformed tile has its channels padded to a multiple of `lanes`.
  WinogradKernels winograd2;
  WinogradKernels winograd4;

  void (*activate)(const Activation& activation, const float* input, float* output, size_t count);
  /// An operand that does not `vary` is one value.
  void (*combine)(Arithmetic operation, const float* left, bool left_varies, const float* right,
                  bool right_varies, float* output, size_t count);
  /// `left` where the condition is not 0, and `right` elsewhere.
  void (*select)(const float* condition, bool condition_varies, const float* left, bool left_varies,
                 const float* right, bool right_varies, float* output, size_t count);
  /// For float16, bfloat16, bool, and integers of 8 and 16 bits. `widen` reads int32 and int64 too.
  void (*widen)(DType dtype, const void* input, float* output, size_t count);
  void (*narrow)(const float* input, DType dtype, void* output, size_t count);
  /// They include 0, and ignore NaN.
  Limits (*limits)(const float* input, size_t count);
  /// softmax(input * scale + mask). A mask of `hiding` or less stands in for the input, even
  /// for a NaN. A row of -inf alone gives `if_masked`.
  void (*softmax)(const float* input, float scale, const float* mask, float hiding, float if_masked,
                  float* output, size_t count);
  /// Of input + addend. `addend`, `scale` and `shift` may be null. Unless it `centres`, it is an
  /// RMS norm.
  void (*layer_norm)(const float* input, const float* addend, const float* scale,
                     const float* shift, float epsilon, bool centres, float* output, size_t count);
  /// Two rows: the mean of each column, and the sum of its squared deviations.
  void (*column_moments)(Rows<const float> input, size_t rows, size_t columns, Rows<float> moments);
  float (*sum)(const float* input, size_t count);
  /// NaN if any is.
  float (*largest)(const float* input, size_t count);
  float (*dot)(const float* left, const float* right, size_t count);
  /// The sum of the rows, each times its weight, or times weights[0] if the weights do not vary.
  void (*sum_rows)(Rows<const float> input, size_t rows, const float* weights, bool weights_vary,
                   float* output, size_t columns);

  /// Fetching a weight from memory takes as long as multiplying it by this many rows.
  size_t rows_of_a_fetch = 16;
};

/// The best kernels that this CPU runs, up to `limit`, which is a value of the `isa` option.
Kernels select_kernels(std::string_view limit);

}  // namespace tenon::onednn
