#include <array>
#include <tenon/dtype.hpp>

namespace tenon {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t bits;
};

// Indexed by ONNX's number. Types that Tenon lacks keep their name, for messages.
constexpr std::array<DTypeFacts, 27> kDTypes = {{
    {"undefined", 0},
    {"float32", 32},
    {"uint8", 8},
    {"int8", 8},
    {"uint16", 16},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"string", 0},
    {"bool", 8},
    {"float16", 16},
    {"float64", 64},
    {"uint32", 32},
    {"uint64", 64},
    {"complex64", 0},
    {"complex128", 0},
    {"bfloat16", 16},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4_e2m1fn", 4},
    {"float8_e8m0fnu", 8},
    {"uint2", 2},
    {"int2", 2},
}};

DTypeFacts facts_of(DType dtype) {
  if (dtype == DType::Sequence) return {"sequence", 0};
  if (dtype == DType::Map) return {"map", 0};
  if (dtype == DType::EmptyOptional) return {"none", 0};
  const auto index = static_cast<size_t>(dtype);
  return index < kDTypes.size() ? kDTypes[index] : DTypeFacts{"unknown", 0};
}

}  // namespace

std::string_view dtype_name(DType dtype) { return facts_of(dtype).name; }

size_t dtype_bits(DType dtype) { return facts_of(dtype).bits; }

}  // namespace tenon
