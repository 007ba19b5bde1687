#include "claims.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "model_writer.hpp"

namespace tenon::provider {
namespace {

// A first axis is usually a batch. Empty if a rank is unknown.
std::optional<std::vector<Shape>> guessed_shapes(const MethodMeta& meta, int64_t size) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : meta.inputs()) {
    if (!input.shape) return std::nullopt;
    Shape& shape = shapes.emplace_back();
    for (const Dimension& dim : *input.shape) {
      shape.push_back(dim.size >= 0 ? dim.size : shape.empty() ? 1 : size);
    }
  }
  return shapes;
}

// A load with free sizes checks only the operators' names. Backends judge the rest at a shape, and
// a shape that does not suit the model proves nothing.
Status try_a_shape(const Method& method) {
  for (const int64_t size : {32, 224, 1}) {
    const auto shapes = guessed_shapes(method.meta(), size);
    Status status = shapes ? method.prepare(*shapes) : Status();
    if (status || status.error().code == ErrorCode::Unsupported) return status;
  }
  return {};
}

// Each node goes to the first group that comes after everything that it reads.
std::vector<Nodes> groups_of(const Nodes& nodes, const std::unordered_set<size_t>& taken) {
  std::vector<Nodes> groups;
  // For each value, the first group that may read it.
  std::unordered_map<std::string, size_t> first_reader;
  std::unordered_set<std::string> made_in_a_group;
  for (const Ort::ConstNode& node : nodes) {
    const bool is_taken = taken.contains(node.GetId());
    size_t group = 0;
    for (const Ort::ConstValueInfo& input : values_read_by(node)) {
      const std::string name = input.GetName();
      const bool must_wait = !is_taken && made_in_a_group.contains(name);
      group = std::max(group, first_reader[name] + (must_wait ? 1 : 0));
    }
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output == nullptr) continue;
      first_reader[output.GetName()] = group;
      if (is_taken) made_in_a_group.insert(output.GetName());
    }
    groups.resize(std::max(groups.size(), group + 1));
    if (is_taken) groups[group].push_back(node);
  }
  std::erase_if(groups, [](const Nodes& group) { return group.empty(); });
  return groups;
}

}  // namespace

std::string key_of(std::span<const Ort::ConstNode> nodes) {
  std::vector<std::string> names;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output != nullptr) names.push_back(output.GetName());
    }
  }
  std::ranges::sort(names);
  std::string key;
  for (const std::string& name : names) key.append(name).push_back('\0');
  return key;
}

Result<Method> Claimer::load(const Ort::ConstGraph& graph,
                             std::span<const Ort::ConstNode> nodes) const {
  try {
    const Program program =
        Program::from_bytes(std::as_bytes(std::span<const char>(model_of(graph, nodes))),
                            model_name_)
            .get();
    Method method = program.load_method(host_).get();
    try_a_shape(method).get();
    return method;
  } catch (const Exception& exception) {
    const ErrorCode code = exception.error().code;
    if (code != ErrorCode::Unsupported && code != ErrorCode::InvalidModel) throw;
    return exception.error();
  } catch (const Ort::Exception& exception) {
    return Error{ErrorCode::Unsupported, exception.what()};
  }
}

// Halves a run of nodes until each part loads, or is one node.
void Claimer::settle(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes,
                     std::vector<Claim>& claims) const {
  Result<Method> method = load(graph, nodes);
  if (method) return claims.push_back({{nodes.begin(), nodes.end()}, std::move(*method)});
  if (nodes.size() == 1) return on_left_(nodes[0], method.error().message);
  settle(graph, nodes.first(nodes.size() / 2), claims);
  settle(graph, nodes.subspan(nodes.size() / 2), claims);
}

std::vector<Claim> Claimer::claim(const Ort::ConstGraph& graph) const {
  Nodes nodes = graph.GetNodes();
  // A body is offered before the node that holds it, which is taken whole or not at all.
  if (nodes.empty() || graph.GetParentNode() != nullptr) return {};
  std::vector<Claim> claims;
  settle(graph, nodes, claims);
  if (claims.size() <= 1) return claims;
  // The halves were cut anywhere; now that the nodes to leave are known, the rest can join up.
  std::unordered_set<size_t> taken;
  for (const Claim& part : std::exchange(claims, {})) {
    for (const Ort::ConstNode& node : part.nodes) taken.insert(node.GetId());
  }
  for (const Nodes& group : groups_of(nodes, taken)) settle(graph, group, claims);
  return claims;
}

}  // namespace tenon::provider
