// Sizes of tensors, checked for overflow.
#pragma once

#include <span>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon {

inline constexpr int64_t kUnknownDim = -1;

/// "[1, 3, ?]".
std::string shape_text(std::span<const int64_t> shape);
/// Fails for a negative dimension, and when the non-zero ones multiply past 2^56.
Result<size_t> element_count(std::span<const int64_t> shape);
/// Of a string tensor, its records without their characters; of a container, 0.
Result<size_t> byte_size(DType dtype, std::span<const int64_t> shape);

}  // namespace tenon
