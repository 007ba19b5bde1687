// Regions with known answers, to try a plugin on.
#pragma once

#include <functional>
#include <map>
#include <tenon/host.hpp>

#include "base/answers.hpp"
#include "base/hash.hpp"
#include "partition/matcher.hpp"
#include "tools/check/choices.hpp"

namespace tenon::check {

struct DataSet {
  /// In the order of the sample's graph.
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

struct Sample {
  /// Its inputs and outputs are the region's.
  Graph graph;
  std::vector<Match> matches;
  std::vector<DataSet> sets = {};
  Tolerance tolerance = {};
  /// Whether the graph is the region and no more, and so can be saved as a case.
  bool is_generated = true;
  /// Whether no rounding excuses a departure.
  bool is_exact = false;
  Origin origin = {};
  /// Cases to run between its own, which find state that is kept under too short a key.
  std::vector<Sample> siblings = {};

  /// Whether a sibling is the same region at other shapes.
  bool is_reshaped(const Sample& sibling) const;
  /// "Conv, Relu on float32 [1, 3, 8, 8], strides [1, 2]".
  std::string summary() const;
  /// The sample in ONNX's test layout, by relative path.
  std::map<std::string, std::string> files() const;
};

/// Of a generated graph, as region_key().
Digest key_of(const Graph& graph, bool any_shape);

/// Whether rounding errors in the inputs already move the fallback's own answer out of tolerance,
/// as near a tie or after cancellation. No backend can be held to such a case.
bool is_ill_conditioned(const Host& host, const Sample& sample, const DataSet& set);

/// The regions that a case in ONNX's layout gives to the backend that the host uses first, with
/// that backend's own answers.
std::vector<Sample> samples_of_case(const Host& host, const std::filesystem::path& folder);

}  // namespace tenon::check
