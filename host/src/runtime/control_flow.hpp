// If, Loop and Scan, which the host runs itself.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace tenon {

/// Throws on failure. What it returns may be one of its inputs.
using BodyRunner = std::function<std::vector<Tensor>(const Graph&, std::span<const Tensor>)>;

/// An omitted input is a default-constructed tensor. Throws on failure.
std::vector<Tensor> run_control_flow(const Node& node, std::span<const Tensor> inputs,
                                     const BodyRunner& run_body);

}  // namespace tenon
