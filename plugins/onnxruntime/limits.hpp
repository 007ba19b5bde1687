// Nodes that ONNX Runtime loads, and then refuses to run or answers otherwise than ONNX does.
#pragma once

#include <tenon/plugin.hpp>

namespace tenon::ort {

/// A few answers read sizes. The host does not ask again at a new shape, where such a node then
/// fails with the runtime's own error.
plugin::Verdict check_node(plugin::Node node, bool on_cpu);

}  // namespace tenon::ort
