// The single-threaded Highway kernels, as one table for each instruction set. Strides count floats.
#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

namespace tenon::onednn {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// The rows that the product kernel holds in registers.
inline constexpr size_t kTileRows = 6;

enum class Function {
  Identity,
  Clamp,  // to [alpha, beta]
  LeakyRelu,
  HardSigmoid,
  HardSwish,
  Sigmoid,
  Swish,
  Tanh,
  Gelu,
  GeluTanh,
  Sqrt,
};

struct Activation {
  Function function = Function::Identity;
  float alpha = 0;
  float beta = 0;
};

enum class Arithmetic { Add, Subtract, Multiply, Divide };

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

/// A right-hand matrix as [columns / panel_width][depth][panel_width], padded with zeros. As
/// bfloat16, each 32-bit word holds column i in its low half and column i + lanes in its high half.
struct Panels {
  const float* data = nullptr;
  bool bfloat16 = false;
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
};

/// One panel's worth of channels of a depthwise convolution.
struct Depthwise {
  /// [rows][input_width][panel_width], with the padding written out.
  const float* input;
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

struct Kernels {
  const char* isa;
  size_t lanes;
  /// Two vectors.
  size_t panel_width;

  void (*multiply)(const Product& product);
  /// For a few rows: the weights are a plain matrix, whose rows are `weights_stride` apart.
  void (*multiply_unpacked)(const Product& product, size_t weights_stride);
  void (*depthwise)(const Depthwise& job);
  /// Over a window of `rows` by `columns` adjacent pixels, given where each row starts.
  void (*max_pixel)(Rows<const float> first, size_t rows, size_t columns, size_t channels,
                    float* output);
  /// Copies a panel's width from each row.
  void (*copy_panel)(Rows<const float> from, size_t rows, Rows<float> to);
  /// Their channel counts are multiples of `lanes`.
  WinogradKernels winograd2;
  WinogradKernels winograd4;

  void (*activate)(const Activation& activation, const float* input, float* output, size_t count);
  /// An operand that does not `vary` is one value.
  void (*combine)(Arithmetic operation, const float* left, bool left_varies, const float* right,
                  bool right_varies, float* output, size_t count);
  /// softmax(input * scale + mask). A row of -inf alone gives `if_masked`.
  void (*softmax)(const float* input, float scale, const float* mask, float if_masked,
                  float* output, size_t count);
  /// Of input + addend. `addend` and `shift` may be null.
  void (*layer_norm)(const float* input, const float* addend, const float* scale,
                     const float* shift, float epsilon, float* output, size_t count);
  float (*sum)(const float* input, size_t count);
  float (*dot)(const float* left, const float* right, size_t count);
  /// The sum of the rows, each times its weight, or times weights[0] if the weights do not vary.
  void (*sum_rows)(Rows<const float> input, size_t rows, const float* weights, bool weights_vary,
                   float* output, size_t columns);
};

/// The best kernels that this CPU runs, up to `limit`: "auto", "avx2", "sse4" or "baseline".
const Kernels& select_kernels(std::string_view limit);

}  // namespace tenon::onednn
