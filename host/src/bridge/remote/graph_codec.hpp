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

}  // namespace tenon
