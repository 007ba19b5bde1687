// If, Loop and Scan. The planner runs them, so they have a form but no shape rule.
#include <algorithm>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

// Counts of inputs leave out the captured ones, as the file does.
void expect_body(const Node& node, std::string_view name, int64_t inputs, int64_t outputs) {
  const Graph& body = *node.find(name)->graph;
  const int64_t declared = std::ssize(body.inputs) - node.get_int(kCaptured);
  if (declared != inputs) {
    fail("{} has {} inputs; expected {}", name, declared, inputs);
  }
  if (std::ssize(body.outputs) != outputs) {
    fail("{} has {}; expected {}", name, counted(body.outputs.size(), "output"), outputs);
  }
}

void expect_final_states(const Node& node, int64_t states) {
  if (std::ssize(node.outputs) < states) {
    fail("has {} for {}", counted(node.outputs.size(), "output"), counted(states, "carried value"));
  }
}

void check_scan(const Node& node, int64_t inputs) {
  const int64_t scanned = node.get_int("num_scan_inputs");
  if (scanned < 1 || scanned > inputs) {
    fail("attribute \"num_scan_inputs\" is {}; expected 1 to {}", scanned, inputs);
  }
  const int64_t states = inputs - scanned;
  expect_final_states(node, states);
  expect_body(node, "body", inputs, std::ssize(node.outputs));
  for (const Attribute& list : node.attributes) {
    if (list.type != AttributeType::Ints || list.ints.empty()) continue;
    const int64_t count =
        list.name.starts_with("scan_input") ? scanned : std::ssize(node.outputs) - states;
    if (std::ssize(list.ints) != count) {
      fail("{} is {}; expected {}", list.name, list_text(list.ints), counted(count, "value"));
    }
    if (list.name.ends_with("directions") &&
        (std::ranges::min(list.ints) < 0 || std::ranges::max(list.ints) > 1)) {
      fail("{} is {}; each must be 0 or 1", list.name, list_text(list.ints));
    }
  }
}

}  // namespace

void check_bodies(const Node& node) {
  const int64_t captured = node.get_int(kCaptured);
  const int64_t leading = node.is("Loop") ? 2 : 1;
  if (captured < 0 || captured > std::ssize(node.inputs) - leading) {
    fail("has too few inputs");
  }
  for (size_t i = leading; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNone) fail("input {} is missing", i);
  }
  const int64_t inputs = std::ssize(node.inputs) - captured;
  const int64_t outputs = std::ssize(node.outputs);
  if (node.is("If")) {
    if (inputs != 1) fail("has {}; expected 1", counted(inputs, "input"));
    expect_body(node, "then_branch", 0, outputs);
    expect_body(node, "else_branch", 0, outputs);
  } else if (node.is("Loop")) {
    expect_final_states(node, inputs - leading);
    expect_body(node, "body", inputs, outputs + 1);
  } else if (node.is("SequenceMap")) {
    expect_body(node, "body", inputs, outputs);
  } else {
    check_scan(node, inputs);
  }
}

Rows control_flow_rows() {
  return {
      {"If", "cond:bool captured*?:any -> outputs*?; control_flow",
       "then_branch:graph! else_branch:graph! tenon_captured:int", nullptr},
      {"Loop", "M?:int64 cond?:bool initial*?:any -> outputs*?; control_flow",
       "body:graph! tenon_captured:int", nullptr},
      {"SequenceMap", "inputs*:any -> outputs*; control_flow", "body:graph! tenon_captured:int",
       nullptr},
      {"Scan", "inputs*:any -> outputs*?; control_flow",
       "body:graph! num_scan_inputs:int! scan_input_axes:ints scan_input_directions:ints "
       "scan_output_axes:ints scan_output_directions:ints tenon_captured:int",
       nullptr},
  };
}

}  // namespace tenon::ops
