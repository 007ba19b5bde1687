// Recorded runs in ONNX's test layout: test_data_set_N/{input,output}_I.pb. All of these throw.
#pragma once

#include <filesystem>
#include <tenon/method.hpp>

#include "base/answers.hpp"

namespace tenon {

/// By name.
std::vector<std::filesystem::path> subfolders(const std::filesystem::path& folder);
/// A broken link counts too, so that it is reported.
bool is_present(const std::filesystem::path& file);

/// What the folder's data.json makes of `tolerance`.
Tolerance tolerance_of(const std::filesystem::path& folder, Tolerance tolerance);
NamedTensors read_inputs(const MethodMeta& meta, const std::filesystem::path& set);
/// `actual` gives the types that the model does not declare.
std::vector<Tensor> read_outputs(const MethodMeta& meta, const std::filesystem::path& set,
                                 std::span<const Tensor> actual);

}  // namespace tenon
