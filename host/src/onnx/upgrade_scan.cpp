#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "onnx/upgrade.hpp"

namespace tenon::onnx {
namespace {

/// Builds the body that handles one entry of the batch.
struct BatchEntry {
  const Node& owner;
  Graph graph = {};

  ValueId input() { return graph.inputs.emplace_back(graph.add_value({})); }
  ValueId index(int64_t value) { return graph.add_constant(make_constant<int64_t>({1}, {value})); }

  void append(Node node) {
    normalise(node);
    graph.nodes.push_back(std::move(node));
  }

  ValueId add(const std::string& op, std::vector<ValueId> inputs,
              std::vector<Attribute> attributes = {}) {
    const ValueId output = graph.add_value({});
    append({.name = formatted("{}/{}", owner.name, op),
            .op = op,
            .inputs = std::move(inputs),
            .outputs = {output},
            .attributes = std::move(attributes),
            .origins = owner.origins});
    return output;
  }
};

}  // namespace

Node upgrade_batched_scan(Node node) {
  const int64_t captured = node.get_int(kCaptured);
  const int64_t own = std::ssize(node.inputs) - captured - 1;  // the first is sequence_lens
  const int64_t scanned = node.get_int("num_scan_inputs");
  if (scanned < 1 || scanned > own || std::ssize(node.outputs) < own - scanned) {
    raise(ErrorCode::InvalidModel,
          "{}: num_scan_inputs is {}, which its inputs and outputs do not fit", node.label(),
          scanned);
  }
  const int64_t states = own - scanned;
  const bool has_lengths = node.inputs[0] != kNone;
  if (!has_lengths) node.inputs.erase(node.inputs.begin());

  BatchEntry entry{node};
  Node inner = node;
  if (const Attribute* directions = node.find("directions")) {
    inner.set(ints_attribute("scan_input_directions", directions->ints));
    inner.erase("directions");
  }
  const ValueId length =
      has_lengths ? entry.add("Unsqueeze", {entry.input(), entry.index(0)}) : kNone;
  inner.inputs.resize(own + captured);
  std::ranges::generate(inner.inputs, [&] { return entry.input(); });
  std::ranges::generate(inner.outputs, [&] { return entry.graph.add_value({}); });
  entry.graph.outputs = inner.outputs;

  ValueId padding = kNone;
  if (has_lengths) {
    const ValueId full = entry.add("Shape", {inner.inputs[states]}, {int_attribute("end", 1)});
    padding = entry.add("Concat", {entry.index(0), entry.add("Sub", {full, length})},
                        {int_attribute("axis", 0)});
    for (ValueId& sequence : std::span(inner.inputs).subspan(states, scanned)) {
      sequence = entry.add("Slice", {sequence, entry.index(0), length});
    }
  }
  entry.append(std::move(inner));
  if (has_lengths) {
    for (ValueId& sequence : std::span(entry.graph.outputs).subspan(states)) {
      sequence = entry.add("Pad", {sequence, padding, kNone, entry.index(0)});
    }
  }

  node.attributes = {int_attribute("num_scan_inputs", own + (has_lengths ? 1 : 0)),
                     int_attribute(std::string(kCaptured), captured),
                     {.name = "body",
                      .type = AttributeType::Graph,
                      .graph = std::make_shared<const Graph>(std::move(entry.graph))}};
  return node;
}

}  // namespace tenon::onnx
