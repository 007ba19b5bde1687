// Keeps, in `cache_dir`, the blobs and packed constants of an ONNX method's first shape.
#pragma once

#include "plan/planner.hpp"
#include "services/disk_cache.hpp"

namespace tenon {

class WorkCache {
 public:
  /// `graph` is a digest of the method's graph and weights.
  WorkCache(const HostSettings& settings, Digest graph);

  /// Plans with what the cache has, and stores what it lacked. The cache's own faults cost a
  /// warning only.
  PlanPtr plan(Planner& planner, const PlanRequest& request) const;

 private:
  Digest key_for(const MethodBackends& backends, const PlanRequest& request) const;

  DiskCache files_;
  Digest graph_;
};

}  // namespace tenon
