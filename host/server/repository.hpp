// The models that are served, and their reloads.
#pragma once

#include <map>
#include <tenon/module.hpp>

#include "server/scheduler.hpp"

namespace tenon::server {

/// Never changed once it is published: a reload publishes another.
struct ServedModel {
  ModelSettings settings;
  /// Both are unset if it has never loaded.
  std::optional<Module> module = {};
  std::shared_ptr<Batcher> batcher = {};
  /// Why its last load or reload was refused.
  std::string fault = {};
  /// Whether the server is ready without it: it came with a reload, which must harm nothing.
  bool is_optional = false;
  std::shared_ptr<RequestMetrics> metrics = std::make_shared<RequestMetrics>();
  std::shared_ptr<Scheduler> scheduler = std::make_shared<Scheduler>(metrics);
};

using ModelPtr = std::shared_ptr<const ServedModel>;

struct ReloadRecord {
  struct Line {
    /// Empty for the config itself.
    std::string model;
    /// "added", "changed", "unchanged", "removed" or "refused".
    std::string_view outcome;
    std::string detail = {};
  };

  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
  std::vector<Line> lines = {};

  bool is_whole() const;
};

struct RepositoryView {
  ServerSettings settings;
  std::map<std::string, ModelPtr, std::less<>> models = {};
  /// As the last scan found them. Listing them runs probes, which no route may do.
  std::vector<BackendInfo> plugins = {};
  std::optional<ReloadRecord> last_reload = {};
  uint64_t whole_reloads = 0;
  uint64_t refused_reloads = 0;
};

/// reload() is for one thread at a time, and the rest for any.
class Repository {
 public:
  /// Loads the models. Throws if the config has none, or none loads.
  Repository(Host host, Log& log);

  std::shared_ptr<const RepositoryView> view() const;
  ServerSettings settings() const { return view()->settings; }

  /// What is refused is logged and recorded, and leaves what was serving as it was.
  void reload();
  /// False if a run is still going at the deadline.
  bool close(Clock::time_point deadline) const;

 private:
  void update(const std::function<void(RepositoryView&)>& change);
  std::vector<ReloadRecord::Line> apply(const Deployment& deployment, bool is_start);
  ReloadRecord::Line load(const ModelSettings& settings, bool is_start);
  ReloadRecord::Line logged(ReloadRecord::Line line) const;

  Host host_;
  Log& log_;
  mutable std::mutex mutex_;
  std::shared_ptr<const RepositoryView> view_;
};

}  // namespace tenon::server
