// Values in files: NumPy's .npy, and ONNX's protobuf messages (.pb).
#pragma once

#include <filesystem>
#include <string>
#include <tenon/tensor.hpp>

#include "base/bytes.hpp"

namespace tenon {

/// Tells the format by content. Errors name the file.
Result<Tensor> read_tensor_file(const std::filesystem::path& file);

/// The same for a value of any declared type. A .pb file does not say what kind of message it
/// holds.
Result<Tensor> read_value_file(const std::filesystem::path& file, DType dtype,
                               const ContentType& content);

Result<Tensor> parse_npy(const SharedBytes& bytes);
Result<Tensor> parse_tensor_proto(const SharedBytes& bytes);
/// For an optional, the message may be an OptionalProto or the value's own.
Result<Tensor> parse_value_proto(const SharedBytes& bytes, DType dtype, const ContentType& content);

/// Empty if the bytes are no TensorProto, or it has no name.
std::string tensor_name_in(const SharedBytes& bytes);

/// Fails for a type that NumPy lacks.
Result<std::string> to_npy(const Tensor& tensor);
std::string to_tensor_proto(const Tensor& tensor, std::string_view name);
std::string to_value_proto(const Tensor& value, std::string_view name, bool as_optional);

}  // namespace tenon
