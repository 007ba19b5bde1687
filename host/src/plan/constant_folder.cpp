#include "plan/constant_folder.hpp"

#include "base/error.hpp"
#include "plan/region_call.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

Digest fold_key(const Graph& graph, const Node& node) {
  Hasher hasher;
  node.hash_operator(hasher);
  for (const ValueId id : node.inputs) hasher.add(id == kNone ? 0 : graph.value(id).constant->id);
  return hasher.add(node.outputs.size()).digest();
}

Digest output_key(const Digest& fold, size_t index) { return {fold.low + index, fold.high}; }

Graph alone(const Graph& graph, const Node& node) {
  Graph single;
  single.values.reserve(node.inputs.size() + node.outputs.size());
  Node& copy = single.nodes.emplace_back(node);
  for (auto* ids : {&copy.inputs, &copy.outputs}) {
    for (ValueId& id : *ids) id = id == kNone ? kNone : single.add_value(graph.value(id));
  }
  single.outputs = copy.outputs;
  std::erase(single.outputs, kNone);
  return single;
}

}  // namespace

ConstantFolder::ConstantFolder(const MethodBackends& backends, const Partitioner& partitioner,
                               const MethodSetup& setup)
    : partitioner_(partitioner), services_(setup.services) {
  if (backends.evaluator) factory_.emplace(*backends.evaluator, setup);
}

Result<std::vector<ConstantPtr>> ConstantFolder::evaluate(const Graph& graph, const Node& node) {
  if (!factory_) return std::vector<ConstantPtr>();
  const Digest key = fold_key(graph, node);
  std::vector<ConstantPtr> results(node.outputs.size());
  bool known = true;
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == kNone) continue;
    results[i] = folded_.find(output_key(key, i));
    known = known && results[i];
  }
  if (known) return results;

  const Graph single = alone(graph, node);
  const std::optional<Match> match = partitioner_.match_for_evaluator(single);
  if (!match) return std::vector<ConstantPtr>();
  std::vector<Tensor> values(single.values.size());
  const Status status =
      run_once(*factory_, services_->threads, single, {&*match, 1}, single.outputs, values);
  if (!status) return at_place("folding " + node.label(), status.error());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == kNone) continue;
    const Tensor& tensor = values[single.nodes[0].outputs[i]];
    const SharedBytes bytes{{static_cast<const std::byte*>(tensor.data()), tensor.byte_size()},
                            tensor.owner()};
    results[i] = make_constant(tensor.dtype(), tensor.shape(), bytes, output_key(key, i).low);
    folded_.put(output_key(key, i), results[i]);
  }
  // A weight that was folded is seldom read again; a table that was only indexed is.
  for (const Value& value : single.values) {
    if (value.constant && results[0] && results[0]->bytes.size() >= value.constant->bytes.size()) {
      release_mapped_pages(value.constant->bytes);
    }
  }
  return results;
}

}  // namespace tenon
