// Tensors in files: NumPy's .npy, and ONNX's TensorProto (.pb).
#pragma once

#include <filesystem>
#include <string>
#include <tenon/tensor.hpp>

#include "base/bytes.hpp"

namespace tenon {

/// Tells the format by content. Errors name the file.
Result<Tensor> read_tensor_file(const std::filesystem::path& file);

Result<Tensor> parse_npy(const SharedBytes& bytes);
Result<Tensor> parse_tensor_proto(const SharedBytes& bytes);

/// Fails for a type that NumPy lacks.
Result<std::string> to_npy(const Tensor& tensor);
std::string to_tensor_proto(const Tensor& tensor, std::string_view name);

}  // namespace tenon
