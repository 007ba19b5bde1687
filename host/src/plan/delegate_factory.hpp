// One backend as one method uses it: its options, its saved work and its delegates.
#pragma once

#include "bridge/graph_view.hpp"
#include "catalog/method_backends.hpp"
#include "plan/delegate_pool.hpp"
#include "plan/weak_cache.hpp"
#include "services/services.hpp"
#include "store/saved_work.hpp"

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
};

/// Why a saved blob cannot run on this backend; empty if it can.
Refusal judge_blob(const OpenBackend& backend, const SavedBackend& saved, const SavedBlob& blob);
/// Why the saved packed constants cannot serve this backend; empty if they can.
Refusal judge_constants(const OpenBackend& backend, const SavedBackend& saved);
/// The options that a program stores for this backend.
OptionSet compile_options_of(const OpenBackend& backend);

/// Not for several threads at once.
class DelegateFactory {
 public:
  /// `backend` must outlive it.
  DelegateFactory(const OpenBackend& backend, MethodSetup setup);

  const OpenBackend& backend() const { return backend_; }
  const OptionViewPtr& options() const { return options_; }
  /// Ignored if it was compiled with other options.
  void offer_saved(std::shared_ptr<const SavedBackend> saved);
  /// Whether something that was saved had to be made again.
  bool rebuilt() const { return *rebuilt_; }

  /// Compiles and initialises a region, unless an identical one is alive.
  Result<std::shared_ptr<DelegatePool>> pool_for(const std::shared_ptr<const HeldView>& region);
  /// The same, shared with nothing.
  Result<std::shared_ptr<DelegatePool>> new_pool(const std::shared_ptr<const HeldView>& region);

 private:
  Result<Blob> blob_for(const TenonGraph& region);
  Status allow_saved_constants(InitRequest& request);

  const OpenBackend& backend_;
  MethodSetup setup_;
  OptionViewPtr options_;
  OptionViewPtr compile_options_;
  std::shared_ptr<const SavedBackend> saved_;
  std::shared_ptr<std::atomic<bool>> rebuilt_ = std::make_shared<std::atomic<bool>>(false);
  WeakCache<DelegatePool> pools_;
};

}  // namespace tenon
