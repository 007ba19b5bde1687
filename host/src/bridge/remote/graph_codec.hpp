// The ABI's graphs on the wire.
#pragma once

#include <functional>

#include "bridge/remote/protocol.hpp"

namespace tenon {

/// Gives the handle under which the worker has a constant's bytes, or 0 to send them in the graph.
using ShareConstant = std::function<RemoteHandle(const TenonValue&)>;
using FindConstant = std::function<SharedBytes(RemoteHandle)>;

void write_graph(WireWriter& out, const TenonGraph& graph, const ShareConstant& share);
/// The result owns all that it points to.
std::shared_ptr<const TenonGraph> read_graph(WireReader& in, const FindConstant& find);

/// Writes only what a run's shapes change in the graph that init was given: the dims, and the
/// per-shape constants.
void write_shapes(WireWriter& out, const TenonGraph& graph, const TenonGraph& at_init,
                  const ShareConstant& share);
/// The result borrows all else from `at_init`, which must have come from read_graph().
std::shared_ptr<const TenonGraph> read_shapes(WireReader& in, const TenonGraph& at_init,
                                              const FindConstant& find);

}  // namespace tenon
