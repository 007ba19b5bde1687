// The messages of onnx.proto that every writer of a model needs.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <tenon/plugin/graph.hpp>
#include <vector>

namespace tenon::kit::detail {

/// One protobuf message. Callers give onnx.proto's field numbers.
class Proto {
 public:
  Proto& number(int field, int64_t value) { return varint(field << 3).varint(value); }
  Proto& real(int field, float value) {
    uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof(bits));
    varint(field << 3 | 5);
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(bits >> shift);
    return *this;
  }
  Proto& text(int field, std::string_view value) {
    varint(field << 3 | 2).varint(static_cast<int64_t>(value.size())).bytes.append(value);
    return *this;
  }
  Proto& message(int field, const Proto& inner) { return text(field, inner.bytes); }

  std::string bytes;

 private:
  Proto& varint(int64_t value) {
    auto rest = static_cast<uint64_t>(value);
    for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
    bytes += static_cast<char>(rest);
    return *this;
  }
};

enum ModelField { kIrVersion = 1, kProducer, kGraph = 7, kOpset };
enum GraphField { kNode = 1, kGraphName, kInitializer = 5, kInput = 11, kOutput, kValueInfo };
enum NodeField { kNodeInput = 1, kNodeOutput, kNodeName, kOp, kAttribute, kNodeDomain = 7 };
enum TensorField { kStrings = 6, kRawData = 9, kExternalData = 13, kDataLocation };

inline Proto opset_id(std::string_view domain, int64_t version) {
  enum { kDomain = 1, kVersion = 2 };
  return Proto().text(kDomain, domain).number(kVersion, version);
}

inline Proto tensor_header(const std::string& name, plugin::DType dtype, plugin::Shape shape) {
  enum { kDims = 1, kType = 2, kName = 8 };
  Proto tensor;
  for (const int64_t dim : shape) tensor.number(kDims, dim);
  return tensor.number(kType, static_cast<int64_t>(dtype)).text(kName, name);
}

struct OnnxDim {
  /// Negative if it is free.
  int64_t size = -1;
  /// Empty if a free size has no name.
  std::string symbol = {};
};

/// With no `dims` the rank is unknown, and with no `dtype` only the name is written.
inline Proto value_info(const std::string& name, plugin::DType dtype,
                        const std::optional<std::vector<OnnxDim>>& dims) {
  enum { kName = 1, kType = 2, kTensor = 1, kElement = 1, kShape = 2, kDim = 1 };
  enum { kSize = 1, kSymbol = 2 };
  Proto info;
  info.text(kName, name);
  if (dtype == plugin::DType::Undefined) return info;
  Proto tensor;
  tensor.number(kElement, static_cast<int64_t>(dtype));
  if (dims) {
    Proto shape;
    for (const auto& [size, symbol] : *dims) {
      Proto dim;
      if (size >= 0) dim.number(kSize, size);
      if (size < 0 && !symbol.empty()) dim.text(kSymbol, symbol);
      shape.message(kDim, dim);
    }
    tensor.message(kShape, shape);
  }
  return info.message(kType, Proto().message(kTensor, tensor));
}

}  // namespace tenon::kit::detail
