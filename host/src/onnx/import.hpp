// ONNX bytes to a graph.
#pragma once

#include <filesystem>

#include "graph/graph.hpp"

namespace tenon {

/// Nodes come out sorted, in the form of kOpset and normalised, with model-local functions inlined
/// and Constant nodes turned into values. Constants borrow from `bytes`. External data is read from
/// beside `file`, which is empty for a model that has none. Errors do not name `file`.
Result<Model> import_onnx(const SharedBytes& bytes, const std::filesystem::path& file);

}  // namespace tenon
