// ONNX Runtime shows a provider a graph of its own kind, and Tenon reads ONNX.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <span>

namespace tenon::provider {

/// Some nodes of `graph`, in an order that can run, as a model. Its inputs are what they read and
/// do not make, constants aside. Its outputs are what anything else reads.
///
/// Throws Unsupported if an input or output is no tensor, or the model would pass 2 GiB.
std::string model_of(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes);

/// What a node reads, itself or in its bodies. Omitted inputs are left out.
std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node);

}  // namespace tenon::provider
