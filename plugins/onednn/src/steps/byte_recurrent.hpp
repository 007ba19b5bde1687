// The two products of an LSTM whose weights are 8-bit.
#pragma once

#include "steps/byte_packing.hpp"
#include "steps/recurrent.hpp"

namespace tenon::onednn {

/// Rounds the input to 8 bits, and gives its share of the gates of all directions.
void emit_byte_input_product(Builder& builder, const Recurrent& layer, const Matrix& output);

/// Multiplies the state, which it holds to 16 bits, as two rows of bytes.
class ByteStateProduct {
 public:
  ByteStateProduct(Builder& builder, const Recurrent& layer);

  Place scales() const { return scales_; }
  size_t workspace() const;
  /// Of the product it reads the rows, the input, the bias, the addend and the output.
  void multiply(const Run& run, size_t direction, const Product& product, float* workspace) const;

 private:
  /// The rows of the state that are multiplied together.
  static constexpr size_t kRows = 3;

  size_t row_bytes() const { return round_up(4 * weights_.panels.depth, kByteSlack); }

  PackedBytes weights_;
  Place scales_;
};

}  // namespace tenon::onednn
