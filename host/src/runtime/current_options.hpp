// The options of a method's backends, of which those of the run stage may change between runs.
#pragma once

#include "plan/planner.hpp"

namespace tenon {

/// Safe to use from any thread. Every function throws on failure.
class CurrentOptions {
 public:
  /// One for each backend.
  using Views = std::vector<OptionViewPtr>;

  /// `planner` must outlive it.
  explicit CurrentOptions(Planner& planner);

  /// What a run that starts now uses throughout.
  std::shared_ptr<const Views> views() const;
  /// Changes nothing unless `commit`.
  void set(std::string_view backend_id, std::string_view key, OptionValue value,
           bool commit = true);
  OptionValue get(std::string_view backend_id, std::string_view key) const;
  bool has_backend(std::string_view backend_id) const;

 private:
  size_t run_stage_option(std::string_view backend_id, std::string_view key) const;

  const std::vector<OpenBackend>& backends_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Views> views_;
};

}  // namespace tenon
