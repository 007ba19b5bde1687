// Nodes that OpenVINO says it supports, and then refuses or answers otherwise than ONNX does.
#pragma once

#include <tenon/plugin.hpp>

namespace tenon::openvino {

/// A few answers read sizes. The host does not ask again at a new shape, where such a node then
/// fails with the runtime's own error.
plugin::Verdict check_node(plugin::Node node);

}  // namespace tenon::openvino
