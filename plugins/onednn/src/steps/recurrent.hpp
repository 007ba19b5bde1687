// LSTM and GRU layers, with their usual activations.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

struct Recurrent {
  enum class Cell { Lstm, Gru, GruResettingLate };

  Cell cell;
  /// Of a layer with one direction. A second direction always runs backwards.
  bool backwards;
  /// [steps, batch, size]
  View input;
  /// As ONNX has them. The bias may be omitted.
  Value input_weights;
  Value state_weights;
  Value bias;
  /// int32 [batch], or absent.
  Place lengths;
  /// [directions, batch, hidden] and row-major, or absent.
  Place first_hidden;
  Place first_cell;
  /// For an LSTM with 8-bit weights, which then have their gates last: the fixed scales and zero
  /// points of the input's weights and of the state's. The input is rounded to 8 bits.
  Value input_scales = {};
  Value input_zeros = {};
  Value state_scales = {};
  Value state_zeros = {};
};

struct RecurrentResult {
  /// [steps, batch, directions, hidden]
  View all;
  /// [directions, batch, hidden]
  View last_hidden;
  View last_cell;
};

RecurrentResult emit_recurrent(Builder& builder, const Recurrent& layer);

}  // namespace tenon::onednn
