// Constant ids that come from contents, and so are the same in every process.
#pragma once

#include "base/hash.hpp"
#include "graph/graph.hpp"

namespace tenon {

/// The id of a large constant whose bytes have this checksum. Blobs and packed constants are stored
/// under keys made from it, so it must never change.
uint64_t content_id(DType dtype, const Shape& shape, const Digest& checksum);

/// Gives one to every constant, bodies included, and returns a digest of the whole graph.
Digest assign_content_ids(Graph& graph);

}  // namespace tenon
