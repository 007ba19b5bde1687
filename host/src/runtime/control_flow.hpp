// The nodes that the host runs itself: control flow, and the operators of containers.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace tenon {

/// Both throw on failure.
struct BodyRunner {
  /// What it returns may be one of its inputs.
  std::function<std::vector<Tensor>(const Graph&, std::span<const Tensor>)> run;
  /// The types and shapes that `run` would give, as far as they show without running.
  std::function<std::vector<Value>(const Graph&, std::span<const Tensor>)> describe;
};

/// An omitted input is a default-constructed tensor. Throws on failure.
std::vector<Tensor> run_control_flow(const Node& node, std::span<const Tensor> inputs,
                                     const BodyRunner& bodies);

}  // namespace tenon
