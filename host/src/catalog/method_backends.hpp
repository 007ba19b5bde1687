// The opened backends that serve one method.
#pragma once

#include "bridge/backend.hpp"
#include "config/config.hpp"

namespace tenon {

struct OpenBackend {
  ManifestPtr manifest;
  std::shared_ptr<Backend> instance;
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

struct MethodBackends {
  /// In the order that they are offered nodes; the fallback is last unless it was placed earlier.
  std::vector<OpenBackend> list;
  /// The fallback, for folding constants: there even with `fallback` off, if it can be admitted.
  std::optional<OpenBackend> evaluator;
  BackendOrder order;
  /// Why each backend that was wanted is missing, by id.
  std::vector<std::pair<std::string, std::string>> absent;
};

/// Tells which backends have been lost since it was made. usable() alone would miss a worker that
/// died and has restarted meanwhile.
class LossWatch {
 public:
  explicit LossWatch(const MethodBackends& backends) : backends_(backends) {
    before_.reserve(backends.list.size());
    for (const OpenBackend& each : backends.list) before_.push_back(each.instance->losses());
  }

  bool lost(size_t backend) const {
    const Backend& instance = *backends_.list[backend].instance;
    return !instance.usable() || instance.losses() != before_[backend];
  }

 private:
  const MethodBackends& backends_;
  std::vector<uint64_t> before_;
};

}  // namespace tenon
