// Deciding whether a plugin works here, with none of its code in this process.
#pragma once

#include "catalog/scan.hpp"
#include "catalog/verdict_cache.hpp"

namespace tenon {

/// A plugin with the settings and options of one load or listing, and its verdict.
struct ConfiguredPlugin {
  const ScannedPlugin* scanned = nullptr;
  BackendSettings settings = {};
  /// Of every stage.
  OptionSet options = {};
  bool compile_only = false;
  /// As in BackendRequest. Admission is as the settings say, so a trial picks the same versions.
  int64_t trial_timeout_ms = 0;

  Verdict verdict = {};
  /// Of the library that the verdict is about.
  FileStamp stamp = {};

  const Manifest& manifest() const { return *scanned->manifest; }
  OptionSet open_options() const;
};

class Admission {
 public:
  enum class Depth {
    /// Takes a cached verdict if there is one.
    Cached,
    /// Probes even if a verdict is cached, and gets the description of an isolated device too.
    Fresh,
  };

  explicit Admission(const HostSettings& settings);

  /// Gives each its verdict. The probes that this takes run side by side.
  void judge(std::span<ConfiguredPlugin* const> plugins, Depth depth);

 private:
  Digest key_of(const ConfiguredPlugin& plugin, StatCache& files, uint64_t environment) const;
  Verdict examine(const ConfiguredPlugin& plugin, Depth depth) const;

  HostSettings settings_;
  /// The C++ runtime that this process holds.
  std::string runtime_;
  std::string boot_;
  VerdictCache cache_;
};

}  // namespace tenon
