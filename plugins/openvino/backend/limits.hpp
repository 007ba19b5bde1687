// Nodes that OpenVINO says it supports, and then refuses or answers otherwise than ONNX does.
#pragma once

#include <tenon/plugin.hpp>

namespace tenon::openvino {

/// A few answers read sizes. The host does not ask again at a new shape, where such a node then
/// fails with the runtime's own error.
plugin::Verdict check_node(plugin::Node node);

/// False if the CPU device would answer wrongly after exporting and importing it: a recurrent
/// layer then takes its batch for its time.
bool survives_cpu_export(plugin::Graph graph);

}  // namespace tenon::openvino
