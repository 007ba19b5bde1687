// Which nodes of ONNX Runtime's graph Tenon takes, and in which groups.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <map>
#include <tenon/program.hpp>

namespace tenon::provider {

using Nodes = std::vector<Ort::ConstNode>;

/// Nodes that become one node of ONNX Runtime's, and the method that runs them.
struct Claim {
  Nodes nodes;
  Method method;
};

/// Finds out by loading: what Tenon can run depends on the plugins, the config and the types.
class Claimer {
 public:
  using OnLeft = std::function<void(const Ort::ConstNode& node, const std::string& reason)>;

  Claimer(Host host, std::string model_name, OnLeft on_left)
      : host_(std::move(host)), model_name_(std::move(model_name)), on_left_(std::move(on_left)) {}

  /// No path leaves a claim and comes back to it. Throws what is no fault of a node's, such as a
  /// missing backend.
  std::vector<Claim> claim(const Ort::ConstGraph& graph) const;
  /// The error is the reason why Tenon cannot run them.
  Result<Method> load(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes) const;

 private:
  void settle(const Ort::ConstGraph& graph, std::span<const Ort::ConstNode> nodes,
              std::vector<Claim>& claims) const;

  Host host_;
  std::string model_name_;
  OnLeft on_left_;
};

/// The same for a claim's nodes and for the graph that ONNX Runtime makes of them.
std::string key_of(std::span<const Ort::ConstNode> nodes);

}  // namespace tenon::provider
