#include "steps/byte_recurrent.hpp"

#include <algorithm>
#include <cmath>

#include "steps/byte_elements.hpp"
#include "steps/byte_layer.hpp"

namespace tenon::onednn {
namespace {

ByteWeights gate_weights(Value values, Value zeros) {
  const auto dim = [&](int64_t axis) { return static_cast<size_t>(values.dim(axis)); };
  return {values, zeros, dim(2), dim(1), 1, dim(0), true};
}

/// As [directions, gates].
Place gate_scales(Builder& builder, Value scales, Value weights) {
  const int64_t directions = weights.dim(0);
  const View given = builder.constant(
      builder.floats(scales), {directions, static_cast<int64_t>(scales.size()) / directions});
  return builder.row_major(given.broadcast_to({directions, weights.dim(2)})).place;
}

/// Writes the row as (256 * (high - 128) + low - 128) * step, and returns the step.
template <class Element>
float split_row(const Kernels& kernels, const float* row, size_t count, void* high, void* low) {
  if (!std::isfinite(kernels.sum(row, count))) return NAN;
  const Limits limits = kernels.limits(row, count);
  const float step = std::max({limits.high, -limits.low, 1e-30F}) / 32512;
  const float steps = 1 / step;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const auto code = static_cast<int32_t>((row[i] * steps) + (32896 + 0.5F));
    static_cast<Element*>(high)[i] = static_cast<Element>(code >> 8);
    static_cast<Element*>(low)[i] = static_cast<Element>(code & 255);
  }
  return step;
}

}  // namespace

void emit_byte_input_product(Builder& builder, const Recurrent& layer, const Matrix& output) {
  const DynamicQuantization input = emit_dynamic_quantization(builder, layer.input);
  ByteLayer product = {input.bytes,
                       input.zero_point.place,
                       input.scale.place,
                       gate_weights(layer.input_weights, layer.input_zeros),
                       gate_scales(builder, layer.input_scales, layer.input_weights),
                       true};
  product.output = output;
  emit_byte_product(builder, product);
}

ByteStateProduct::ByteStateProduct(Builder& builder, const Recurrent& layer)
    : weights_(pack_bytes(builder, gate_weights(layer.state_weights, layer.state_zeros), 1)),
      scales_(gate_scales(builder, layer.state_scales, layer.state_weights)) {}

size_t ByteStateProduct::workspace() const {
  return 2 * kRows * (row_bytes() + (weights_.features * sizeof(float)));
}

void ByteStateProduct::multiply(const Run& run, size_t direction, const Product& product,
                                float* workspace) const {
  const Kernels& kernels = run.kernels;
  const size_t width = weights_.features;
  const Rows<float> halves = {workspace, width};
  const Rows<uint8_t> bytes = {reinterpret_cast<uint8_t*>(halves.row(2 * kRows)), row_bytes()};
  const auto split =
      weights_.panels.packing == Packing::Words ? split_row<int16_t> : split_row<uint8_t>;
  const uint8_t* starts[2 * kRows];
  for (size_t i = 0; i < 2 * kRows; ++i) starts[i] = bytes.row(i);

  for (size_t top = 0; top < product.rows; top += kRows) {
    const size_t rows = std::min(kRows, product.rows - top);
    float steps[kRows];
    for (size_t r = 0; r < rows; ++r) {
      steps[r] = split(kernels, product.input.row(top + r), weights_.channels, bytes.row(2 * r),
                       bytes.row((2 * r) + 1));
    }
    kernels.bytes->multiply({2 * rows,
                             width,
                             {starts, 2 * rows, 1, 4 * weights_.panels.depth},
                             weights_.panels,
                             direction * divide_up(width, kernels.panel_width),
                             {128, 1, run.at(scales_) + (direction * width), true},
                             halves});
    for (size_t r = 0; r < rows; ++r) {
      const float factors[] = {256 * steps[r], steps[r]};
      float* gates = product.output.row(top + r);
      kernels.sum_rows({halves.row(2 * r), width}, 2, factors, true, gates, width);
      for (const float* term : {product.bias, product.addend.row(top + r)}) {
        kernels.combine(Arithmetic::Add, gates, true, term, true, gates, width);
      }
    }
  }
}

}  // namespace tenon::onednn
