// Tries one pattern: on random cases, then on cases picked to cover what the backend accepts. A
// failing case is shrunk before it is reported.
#pragma once

#include "tools/check/case_maker.hpp"
#include "tools/check/coverage.hpp"
#include "tools/check/rig.hpp"

namespace tenon::check {

struct Examination {
  const Host& host;
  const Rig& rig;
  /// Told of each sample before it is tried, and of null when what follows is about none.
  std::function<void(const Sample*)> announce;
  /// Is told of a write out of bounds. Empty once one has been told.
  std::function<void(const std::string&)> on_trespass;
};

struct Ruling {
  /// A wrong answer or a call that failed, and a write out of bounds.
  Findings findings = {};
  /// It departs, but so does the fallback after a few roundings.
  bool is_unsteady = false;
  /// The sibling that went wrong, if one did.
  const Sample* sibling = nullptr;
};

/// Announces the sample, and runs it and its siblings.
Ruling examine(const Examination& examination, const Sample& sample);

struct MotifReport {
  size_t passed = 0;
  size_t unsteady = 0;
  std::string covered = {};
  /// What the backend accepts, or may, and was not tested on.
  std::vector<std::string> untested = {};
  /// The declared types of which it accepted no case.
  std::vector<DType> untried = {};
};

class MotifCheck {
 public:
  MotifCheck(Examination& examination, CaseMaker& maker, uint8_t times_each_pair)
      : examination_(examination), maker_(maker), coverage_(times_each_pair) {}

  /// Throws the failure, after announcing the smallest case that shows it.
  MotifReport run(size_t random_cases, size_t most_covering, bool is_wildcard);
  /// Announces and runs ever smaller cases, for the parent to see which of them crash.
  void retry_smaller(const Origin& origin, bool with_siblings);

 private:
  using Fails = std::function<bool(const Ruling&)>;
  struct Pooled {
    Origin origin;
    Coverage::Marks marks;
  };

  std::vector<Pooled> explore(size_t draws, size_t most_refusals);
  void cover(std::vector<Pooled> pool, size_t most);
  void try_case(Sample sample, const Coverage::Marks& marks);
  std::optional<Sample> sample_of(std::optional<Candidate> candidate, bool with_siblings);
  std::pair<Sample, Findings> shrunk(Sample sample, Findings findings, const Fails& fails);

  Examination& examination_;
  CaseMaker& maker_;
  Coverage coverage_;
  MotifReport report_;
  std::vector<Origin> accepted_;
  std::set<std::string> operators_;
  bool wants_siblings_ = false;
};

}  // namespace tenon::check
