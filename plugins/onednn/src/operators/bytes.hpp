// Quantised values that stay bytes from layer to layer. They are always held unsigned, so an int8
// has 128 added.
#pragma once

#include <optional>

#include "operators/operators.hpp"
#include "steps/byte_layer.hpp"

namespace tenon::onednn {

inline bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }

/// How the bytes of an int8 or uint8 value stand for those integers.
inline Coding integer_coding(DType dtype) {
  return dtype == DType::Int8 ? Coding{1, 128} : Coding();
}

inline View with_coding(View view, const Coding& coding) {
  view.place.coding = coding;
  return view;
}

/// How bytes of this type stand for real numbers. Absent unless the scale and the zero point are
/// each one fixed number, and the scale is positive.
Coding coding_of(Value scale, Value zero_point, DType dtype);
/// That of a QuantizeLinear or a DequantizeLinear. Absent for any other node.
Coding coding_of(Node node);

/// An int8 or uint8 value, as bytes.
View as_bytes(Builder& builder, Value integers);
/// The zero point that goes with them, which may be omitted.
Place zero_as_byte(Builder& builder, Value zero_point, DType dtype);

/// The bytes that a float value is held as, if it is one that a DequantizeLinear gives. It may come
/// later in the region. Emits nothing.
View coded_view(Builder& builder, Value value);

/// Whether a QuantizeLinear should give bytes, rather than floats that are rounded.
bool gives_bytes(const Builder& builder, Node node);

/// Elementwise nodes from one quantised value to another, as a table of what each byte becomes.
struct ByteTable {
  Value output;
  /// Null if no byte changes.
  const uint8_t* entries;
};

/// Absorbs the longest such run of nodes that read `integers`. With none, its output is `integers`.
ByteTable take_table(Builder& builder, Value integers);

/// For each byte in one coding, the nearest in another. Null if they are the same.
const uint8_t* recoding_table(Builder& builder, const Coding& from, const Coding& to);

}  // namespace tenon::onednn
