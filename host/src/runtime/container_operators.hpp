// The operators of sequences, optionals and maps, which the host runs itself.
#pragma once

#include "graph/graph.hpp"

namespace tenon {

/// The one output of a node that runs on the host and has no body. An omitted input is a
/// default-constructed tensor. Throws on failure.
Tensor run_container_operator(const Node& node, std::span<const Tensor> inputs);

/// Throws unless the input is a sequence.
std::span<const Tensor> items_of_input(std::span<const Tensor> inputs, size_t index);

/// ZipMap, CastMap and DictVectorizer.
Tensor zip_map(const Node& node, std::span<const Tensor> inputs);
Tensor cast_map(const Node& node, std::span<const Tensor> inputs);
Tensor vectorize_map(const Node& node, std::span<const Tensor> inputs);

}  // namespace tenon
