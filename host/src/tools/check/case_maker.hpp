// Draws the cases of one pattern that a backend accepts, and their neighbours.
#pragma once

#include "tools/check/facets.hpp"
#include "tools/check/samples.hpp"
#include "tools/check/sketch.hpp"

namespace tenon::check {

/// What to draw: one of the backend's patterns, or a wildcard narrowed to one operator.
struct Motif {
  size_t pattern = 0;
  std::optional<OperatorName> only = {};
};

/// A case that the backend accepts, as yet without answers.
struct Candidate {
  Drawing drawing;
  Match match;
};

/// Each function gives nothing if its draw comes to nothing. The same seed gives the same cases.
class CaseMaker {
 public:
  CaseMaker(const Host& host, const BackendMatcher& matcher, const Motif& motif, uint32_t seed);

  std::optional<Candidate> fresh(std::optional<DType> declared);
  /// With a few choices changed, and other data.
  std::optional<Candidate> near(Origin origin);
  /// A choice that `origin` lacks is the plainest.
  std::optional<Candidate> exactly(const Origin& origin);
  /// With the fallback's answers.
  std::optional<Sample> answered(Candidate candidate);
  /// Adds the same region at other shapes, and another with the same constants.
  void add_siblings(Sample& sample);

  /// Hands `use` about `wanted` random cases, shared out among the declared types, unless the
  /// backend seems to accept none. Returns the types of which it accepted none.
  std::vector<DType> draw_some(size_t wanted, const std::function<void(Sample)>& use);

  /// How often the backend itself has said no.
  size_t refusals() const { return refusals_; }
  /// Why the last draw that came to nothing did so; the backend's own reason if it gave any.
  const std::string& obstacle() const { return declined_.empty() ? obstacle_ : declined_; }
  const BlindSpots& blind_spots() const { return blind_spots_; }
  std::mt19937& random() { return random_; }
  /// One of those that the pattern declares, if it does.
  std::optional<DType> some_type();

 private:
  DType aim_for(std::optional<DType> declared);
  std::optional<Candidate> offer(Result<Drawing> drawing);

  const Host& host_;
  BackendMatcher matcher_;
  Pattern pattern_;
  bool is_wildcard_;
  std::mt19937 random_;
  BlindSpots blind_spots_;
  size_t refusals_ = 0;
  std::string obstacle_;
  std::string declined_;
};

}  // namespace tenon::check
