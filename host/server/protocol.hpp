// The bodies of the Open Inference Protocol, with its binary tensor extension.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tenon/method_meta.hpp>
#include <tenon/tensor.hpp>

namespace tenon::server {

struct Datatype {
  std::string_view name;
  DType dtype;
};

inline constexpr Datatype kDatatypes[] = {
    {"BOOL", DType::Bool},     {"UINT8", DType::UInt8},   {"UINT16", DType::UInt16},
    {"UINT32", DType::UInt32}, {"UINT64", DType::UInt64}, {"INT8", DType::Int8},
    {"INT16", DType::Int16},   {"INT32", DType::Int32},   {"INT64", DType::Int64},
    {"FP16", DType::Float16},  {"FP32", DType::Float32},  {"FP64", DType::Float64},
    {"BF16", DType::BFloat16}, {"BYTES", DType::String},
};

/// Empty if the protocol lacks the type.
constexpr std::string_view datatype_name(DType dtype) {
  for (const Datatype& each : kDatatypes) {
    if (each.dtype == dtype) return each.name;
  }
  return {};
}

struct InferRequest {
  struct Output {
    /// Into the method's outputs.
    size_t index = 0;
    bool binary = false;
  };

  std::optional<std::string> id;
  /// In the method's order. They own their memory.
  std::vector<Tensor> inputs;
  /// In the order to answer with.
  std::vector<Output> outputs;
  /// 0 for none.
  int64_t timeout_us = 0;
};

struct RequestLimits {
  size_t json_depth = 32;
  /// For the product of a shape's non-zero dimensions: an empty input can ask for a large output.
  size_t elements = size_t{64} << 20U;
};

/// `json_length` is the header's text, if there is one. Memory grows with the data that is there,
/// and not with what a shape claims. Throws InvalidArgument.
InferRequest read_request(const MethodMeta& meta, std::string_view body,
                          const std::optional<std::string>& json_length,
                          const RequestLimits& limits);

struct InferResponse {
  std::string body;
  /// Set if tensors' bytes follow the JSON.
  std::optional<size_t> json_length;
};

/// `outputs` has a place for each of the method's. Throws Unsupported for a type that the protocol
/// lacks.
InferResponse write_response(std::string_view model, const MethodMeta& meta,
                             const InferRequest& request, std::span<const Tensor> outputs);

/// The protocol lets a server version its models. Here each has only the one that is serving.
inline constexpr std::string_view kModelVersion = "1";

std::string model_metadata(std::string_view model, const MethodMeta& meta);
/// As Triton's extension has it. With a `max_batch_size`, the first axis is left out of the shapes.
std::string model_config(std::string_view model, const MethodMeta& meta, int64_t max_batch_size,
                         int64_t max_wait_us);

}  // namespace tenon::server
