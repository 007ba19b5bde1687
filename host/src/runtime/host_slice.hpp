// The Slice that the host runs itself; see Routine::may_slice_on_host.
#pragma once

#include <span>
#include <tenon/tensor.hpp>

namespace tenon {

/// `inputs` are the node's; an omitted one is default-constructed. Throws on failure.
Tensor slice_on_host(std::span<const Tensor> inputs);

}  // namespace tenon
