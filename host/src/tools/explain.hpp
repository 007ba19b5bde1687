// Where each of a model's nodes runs, and why. Names are the model's own, unescaped.
#pragma once

#include <tenon/method.hpp>

namespace tenon {

struct Explanation {
  /// Stands for a backend's id where the host runs a node itself.
  static constexpr std::string_view kHost = "(host)";

  /// Something that runs for a node of the model.
  struct Part {
    std::string op;
    /// An index into `steps`.
    size_t step = 0;
  };

  struct ModelNode {
    std::string name;
    std::string op;
    /// Empty if the node was folded away.
    std::vector<Part> parts = {};
    /// The part that speaks for the node: its own operator, or else the most preferred backend's.
    size_t main_part = 0;
    /// (backend id, reason), in the order that they were asked.
    std::vector<std::pair<std::string, std::string>> declined = {};
  };

  /// One match.
  struct Step {
    size_t region = 0;
    /// "onednn.conv".
    std::string pattern;
    std::vector<std::string> ops = {};
    /// Indices into `nodes`.
    std::vector<size_t> nodes = {};
    /// The earlier steps whose results it reads.
    std::vector<size_t> sources = {};
    /// "float32 [1, 10]".
    std::string result = {};
  };

  struct RegionSteps {
    std::string backend;
    size_t first_step = 0;
    size_t end_step = 0;
  };

  /// What one backend was given.
  struct Share {
    std::string id;
    std::string version;
    size_t nodes = 0;
    size_t regions = 0;
    /// "Conv 20, Relu 17", the most frequent first; already printable.
    std::string operators = {};
  };

  /// The nodes that one backend left for one reason.
  struct Left {
    std::string backend;
    std::string reason;
    std::vector<size_t> nodes = {};
  };

  std::vector<ModelNode> nodes;
  /// Both in the order that they run.
  std::vector<Step> steps;
  std::vector<RegionSteps> regions;
  /// Both in the order that backends are offered nodes.
  std::vector<Share> backends;
  std::vector<Left> left;
  /// (id, reason) for each backend that was wanted and is missing.
  std::vector<std::pair<std::string, std::string>> absent;
  size_t folded = 0;

  const std::string& backend_of(const Part& part) const {
    return regions[steps[part.step].region].backend;
  }
  /// Null if the node was folded away.
  static const Part* main_part(const ModelNode& node) {
    return node.parts.empty() ? nullptr : &node.parts[node.main_part];
  }
  /// The names of the model's nodes that it stands for, joined.
  std::string names_of(const Step& step) const;
  /// "49 nodes in 2 regions, 3 folded away".
  std::string headline() const;
};

/// Plans the method for these inputs. They are run only as far as later shapes depend on them.
Result<Explanation> explain(const Method& method, std::span<const Tensor> inputs);

/// One self-contained page, with no script.
std::string explanation_page(const Explanation& explanation, std::string_view title);

}  // namespace tenon
