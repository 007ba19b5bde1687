// The opened backends that serve one method.
#pragma once

#include "bridge/backend.hpp"
#include "config/config.hpp"

namespace tenon {

struct Contender {
  ManifestPtr manifest;
  std::shared_ptr<Backend> backend;
  BackendSettings settings;
  /// Of every stage.
  OptionSet options;
  /// Named in `use`: its failure is an error, not a reason to fall back.
  bool required = false;
  /// Here for `place` rules alone, and offered no other node.
  bool placed_only = false;
  /// Differs whenever the library's file does, as after a rebuild at the same version, and is the
  /// same for a copy of it on another machine.
  std::string build_id;

  const std::string& id() const { return manifest->id; }
};

struct Lineup {
  /// In the order that they are offered nodes; the fallback is last unless it was placed earlier.
  std::vector<Contender> contenders;
  /// The fallback, for folding constants: there even with `fallback` off, if it can be admitted.
  std::optional<Contender> evaluator;
  BackendOrder order;
  /// Why each backend that was wanted is missing, by id.
  std::vector<std::pair<std::string, std::string>> absent;
};

/// Tells which contenders are lost, or were since it was made: work may outlast a worker's
/// back-off.
class LossWatch {
 public:
  explicit LossWatch(const Lineup& lineup) : lineup_(lineup) {
    before_.reserve(lineup.contenders.size());
    for (const Contender& each : lineup.contenders) before_.push_back(each.backend->losses());
  }

  bool lost(size_t contender) const {
    const Backend& backend = *lineup_.contenders[contender].backend;
    return !backend.usable() || backend.losses() != before_[contender];
  }

 private:
  const Lineup& lineup_;
  std::vector<uint64_t> before_;
};

}  // namespace tenon
