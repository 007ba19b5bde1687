// The field numbers of onnx.proto, and a checked reader of protobuf messages.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace tenon::onnx {

struct ModelField {
  enum : uint32_t {
    IrVersion = 1,
    Producer = 2,
    ProducerVersion = 3,
    Domain = 4,
    Version = 5,
    Description = 6,
    Graph = 7,
    Opset = 8,
    Property = 14,
    Function = 25,
  };
};
struct OpsetField {
  enum : uint32_t { Domain = 1, Version = 2 };
};
struct GraphField {
  enum : uint32_t {
    Node = 1,
    Name = 2,
    Initializer = 5,
    Description = 10,
    Input = 11,
    Output = 12,
    ValueInfo = 13,
    SparseInitializer = 15,
  };
};
struct FunctionField {
  enum : uint32_t {
    Name = 1,
    Input = 4,
    Output = 5,
    Node = 7,
    Opset = 9,
    Domain = 10,
    DefaultAttribute = 11,
    Overload = 13,
  };
};
struct NodeField {
  enum : uint32_t {
    Input = 1,
    Output = 2,
    Name = 3,
    Op = 4,
    Attribute = 5,
    Domain = 7,
    Overload = 8
  };
};
struct AttributeField {
  enum : uint32_t {
    Name = 1,
    Float = 2,
    Int = 3,
    String = 4,
    Tensor = 5,
    Graph = 6,
    Floats = 7,
    Ints = 8,
    Strings = 9,
    Type = 20,
    Reference = 21,
    SparseTensor = 22,
  };
};
struct ValueField {
  enum : uint32_t { Name = 1, Type = 2 };
};
struct TypeField {
  enum : uint32_t { Tensor = 1, Sequence = 4, Map = 5, Opaque = 7, Sparse = 8, Optional = 9 };
};
struct TensorTypeField {
  enum : uint32_t { Element = 1, Shape = 2 };
};
/// Of a sequence's type and an optional's.
struct HolderTypeField {
  enum : uint32_t { Element = 1 };
};
struct MapTypeField {
  enum : uint32_t { Key = 1, Value = 2 };
};
struct ShapeField {
  enum : uint32_t { Dimension = 1 };
};
struct DimensionField {
  enum : uint32_t { Value = 1, Name = 2, Denotation = 3 };
};
struct TensorField {
  enum : uint32_t {
    Dims = 1,
    Element = 2,
    Segment = 3,
    Floats = 4,
    Int32s = 5,
    Strings = 6,
    Int64s = 7,
    Name = 8,
    Raw = 9,
    Doubles = 10,
    UInt64s = 11,
    External = 13,
    Location = 14,
  };
};
struct SparseField {
  enum : uint32_t { Values = 1, Indices = 2, Dims = 3 };
};
/// Of a SequenceProto and an OptionalProto.
struct HolderField {
  enum : uint32_t { Name = 1, Kind = 2, Tensors = 3, Sequences = 5, Maps = 6 };
};
struct MapField {
  enum : uint32_t { Name = 1, KeyType = 2, Keys = 3, StringKeys = 4, Values = 5 };
};
struct EntryField {
  enum : uint32_t { Key = 1, Value = 2 };
};

/// Walks a message's fields. protozero only asserts that a field has the wire type asked for; here
/// that throws, as all other damage does, a protozero::exception.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, past the present one if it was not read.
  bool next();
  uint32_t tag() const { return reader_.tag(); }
  /// The size that the present field claims to have beyond the end of the message, or 0.
  uint64_t missing_bytes() const;

  int64_t integer();
  float real();
  std::string_view bytes();
  /// Repeated fields, packed or not.
  void append_integers(std::vector<int64_t>& list);
  void append_reals(std::vector<float>& list);
  /// The little-endian bytes of one or more elements of `width` 4 or 8.
  std::string_view fixed_width(size_t width);

 private:
  bool is_packed() const;
  void take(protozero::pbf_wire_type type);

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

}  // namespace tenon::onnx
