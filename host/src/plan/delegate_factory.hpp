// Makes one backend's delegates for one method.
#pragma once

#include "bridge/graph_view.hpp"
#include "graph/rewrites.hpp"
#include "plan/delegate_pool.hpp"
#include "plan/keyed_lock.hpp"
#include "plan/saved_reuse.hpp"
#include "plan/weak_cache.hpp"
#include "services/tally.hpp"

namespace tenon {

/// A region's view, with what it borrows from.
struct HeldView {
  std::shared_ptr<const void> owner;
  const Graph* graph = nullptr;
  GraphView view;
};

struct MethodSetup {
  std::shared_ptr<Services> services;
  Scope scope;
  std::shared_ptr<ByteCount> kept = std::make_shared<ByteCount>(0);
  /// For `tenon compile`, where a backend with `offline_compile` has no device to init on.
  bool compiling = false;
  /// Whether the method comes from a compiled program.
  bool is_compiled = false;
  uint32_t rewrite_revision = kRewriteRevision;
  std::shared_ptr<Tally> tally = std::make_shared<Tally>();
};

/// Safe to use from any thread. A failure is a Result, since the next backend then gets the nodes.
class DelegateFactory {
 public:
  /// `backend` must outlive it.
  DelegateFactory(const OpenBackend& backend, MethodSetup setup);

  const OpenBackend& backend() const { return backend_; }
  const OptionViewPtr& options() const { return options_; }
  /// See SavedReuse.
  void offer_saved(std::shared_ptr<const SavedBackend> saved) { saved_.offer(std::move(saved)); }
  bool rebuilt() const { return saved_.rebuilt(); }

  /// Compiles and initialises a region, unless an identical one is alive.
  Result<std::shared_ptr<DelegatePool>> pool_for(const std::shared_ptr<const HeldView>& region);
  /// The same, shared with nothing.
  Result<std::shared_ptr<DelegatePool>> new_pool(const std::shared_ptr<const HeldView>& region);

 private:
  Blob blob_for(const TenonGraph& region);

  const OpenBackend& backend_;
  MethodSetup setup_;
  OptionViewPtr options_;
  OptionViewPtr compile_options_;
  SavedReuse saved_;
  KeyedLock making_;
  std::mutex mutex_;
  WeakCache<DelegatePool> pools_;
};

}  // namespace tenon
