// What a file may ask of the reader. docs/models.md lists these.
#pragma once

#include <cstddef>

namespace tenon::onnx {

/// Bodies and function calls inside one another.
inline constexpr int kMaxNesting = 32;
inline constexpr size_t kMaxRank = 32;
inline constexpr size_t kMaxAttributes = 256;
/// Memory for the nodes that function calls add: a few kilobytes of calls can ask for billions.
inline constexpr size_t kMaxInlinedBytes = size_t{128} << 20U;
/// All of a model's sparse tensors, made dense.
inline constexpr size_t kMaxDensifiedBytes = size_t{1} << 30U;

}  // namespace tenon::onnx
