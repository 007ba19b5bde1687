// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tenon/export.hpp>

namespace tenon {

/// ONNX's numbers. Elements under 8 bits are packed as in ONNX, low bits first.
enum class DType : int32_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,  ///< each element is a StringElement
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,

  // Containers, which ONNX gives no number. A Tensor of one has the shape [] and no bytes.
  Sequence = 64,
  Map = 65,
  /// An optional that holds nothing. One that holds a value is that value.
  EmptyOptional = 66,
};

constexpr bool is_container(DType dtype) {
  return dtype >= DType::Sequence && dtype <= DType::EmptyOptional;
}

/// UTF-8 text that the tensor's owner keeps alive. It may hold NULs, and need not end in one.
struct StringElement {
  const char* data = nullptr;
  size_t size = 0;

  std::string_view view() const { return {data, size}; }
};

/// What a declaration says beyond the DType.
struct ContentType {
  /// The type of a sequence's tensors, or of a map's values. Undefined if it is not declared.
  DType element = DType::Undefined;
  /// The type of a map's keys. A sequence that has one holds maps.
  DType key = DType::Undefined;
  /// Whether Tensor::none() may stand in the value's place.
  bool optional = false;

  bool operator==(const ContentType&) const = default;
};

/// As NumPy spells it: "float32", "int64", "bool".
TENON_API std::string_view dtype_name(DType dtype);
/// 0 for strings, for containers, and for a number that is none of the above.
TENON_API size_t dtype_bits(DType dtype);

template <class T>
inline constexpr DType dtype_of = DType::Undefined;
template <>
inline constexpr DType dtype_of<float> = DType::Float32;
template <>
inline constexpr DType dtype_of<double> = DType::Float64;
template <>
inline constexpr DType dtype_of<bool> = DType::Bool;
template <>
inline constexpr DType dtype_of<int8_t> = DType::Int8;
template <>
inline constexpr DType dtype_of<int16_t> = DType::Int16;
template <>
inline constexpr DType dtype_of<int32_t> = DType::Int32;
template <>
inline constexpr DType dtype_of<int64_t> = DType::Int64;
template <>
inline constexpr DType dtype_of<uint8_t> = DType::UInt8;
template <>
inline constexpr DType dtype_of<uint16_t> = DType::UInt16;
template <>
inline constexpr DType dtype_of<uint32_t> = DType::UInt32;
template <>
inline constexpr DType dtype_of<uint64_t> = DType::UInt64;
template <>
inline constexpr DType dtype_of<StringElement> = DType::String;

}  // namespace tenon
