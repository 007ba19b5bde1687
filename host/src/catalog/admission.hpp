// Deciding whether a candidate works here, with none of its code in this process.
#pragma once

#include "catalog/scan.hpp"
#include "catalog/verdict_cache.hpp"

namespace tenon {

/// A candidate as one job would use it, and what became of it.
struct Applicant {
  const Candidate* candidate = nullptr;
  BackendSettings settings = {};
  /// Of every stage.
  OptionSet options = {};
  bool compile_only = false;

  Verdict verdict = {};
  /// Of the library that the verdict is about.
  FileStamp stamp = {};

  const Manifest& manifest() const { return *candidate->manifest; }
  OptionSet open_options() const;
};

class Admission {
 public:
  enum class Depth {
    /// Takes a cached verdict if there is one.
    Cached,
    /// Probes whatever is cached, and also asks for the device's description.
    Fresh,
  };

  explicit Admission(const HostSettings& settings);

  /// Gives each its verdict. The probes that this takes run side by side.
  void judge(std::span<Applicant* const> applicants, Depth depth);

 private:
  Digest key_of(const Applicant& applicant, FileSurvey& survey, uint64_t environment) const;
  Verdict examine(const Applicant& applicant, Depth depth) const;

  HostSettings settings_;
  /// The C++ runtime that this process holds.
  std::string runtime_;
  std::string boot_;
  VerdictCache cache_;
};

}  // namespace tenon
