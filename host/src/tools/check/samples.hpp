// Regions with known answers, to try a plugin on.
#pragma once

#include <functional>
#include <map>
#include <tenon/host.hpp>

#include "base/answers.hpp"
#include "partition/matcher.hpp"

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

  /// "Conv, Relu on float32 [1, 3, 8, 8]".
  std::string summary() const;
  /// The sample in ONNX's test layout, by relative path.
  std::map<std::string, std::string> files() const;
};

struct Generation {
  size_t accepted = 0;
  /// The declared types of which the backend accepted no case.
  std::vector<DType> untried = {};
  /// Why the last draw that came to nothing did so; the backend's own reason if it gave any.
  std::string obstacle = {};
};

/// What to draw: one of the backend's patterns, or a wildcard narrowed to one operator.
struct Motif {
  size_t pattern = 0;
  std::optional<OperatorName> only = {};
};

/// Draws cases of one motif until the backend has accepted about `wanted`, or seems to accept
/// none, and hands each to `use` with the fallback's answers. The same seed gives the same cases.
Generation generate_samples(const Host& host, const BackendMatcher& matcher, const Motif& motif,
                            size_t wanted, uint32_t seed, const std::function<void(Sample)>& use);

/// Whether rounding errors in the inputs already move the fallback's own answer out of tolerance,
/// as near a tie or after cancellation. No backend can be held to such a case.
bool is_ill_conditioned(const Host& host, const Sample& sample, const DataSet& set);

/// The regions that a case in ONNX's layout gives to the backend that the host uses first, with
/// that backend's own answers.
std::vector<Sample> samples_of_case(const Host& host, const std::filesystem::path& folder);

}  // namespace tenon::check
