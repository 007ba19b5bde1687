// Constant 8-bit weights in a layout whose products are exact on this CPU.
#pragma once

#include "steps/packing.hpp"

namespace tenon::onednn {

/// A weight that is left out of its panel, since it and its neighbour could saturate.
struct LargeWeight {
  int32_t column;
  int32_t k;
  int32_t weight;
};

/// weight - zero point = the packed number + its column's offset
struct IntegerWeights {
  /// Its depth counts 32-bit words.
  PackedWeights packed;
  /// These two are padded to whole panels. The sums are of the packed numbers, large ones included.
  const int32_t* column_sums;
  const int32_t* column_offsets;
  bool has_offsets;
  /// By column.
  const LargeWeight* large;
  size_t large_count;
};

/// `weights` is a fixed [depth, columns] of int8 or uint8. Its zero point is one number, one for
/// each column, or omitted.
IntegerWeights pack_integers(Builder& builder, Value weights, Value zero_point);

}  // namespace tenon::onednn
