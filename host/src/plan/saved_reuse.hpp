// Takes one backend's blobs and packed constants from a program, where they still serve.
#pragma once

#include <atomic>
#include <mutex>

#include "catalog/method_backends.hpp"
#include "services/services.hpp"
#include "store/saved_work.hpp"

namespace tenon {

/// Why a saved blob cannot run on this backend; empty if it can.
Refusal judge_blob(const OpenBackend& backend, const SavedBackend& saved, const SavedBlob& blob);
/// Why the saved packed constants cannot serve this backend; empty if they can.
Refusal judge_constants(const OpenBackend& backend, const SavedBackend& saved);
/// Whether the config forbids packing them again.
bool forbids_packing(const OpenBackend& backend, const SavedBackend& saved);
/// The options that a program stores for this backend.
OptionSet compile_options_of(const OpenBackend& backend);

/// Safe to use from any thread. It throws where something must be made again and the config says
/// never to compile.
class SavedReuse {
 public:
  /// `backend` must outlive it.
  SavedReuse(const OpenBackend& backend, std::shared_ptr<Services> services)
      : backend_(backend), services_(std::move(services)) {}

  /// Ignored if it was compiled with other options.
  void offer(std::shared_ptr<const SavedBackend> saved);
  /// Whether something that was saved had to be made again.
  bool rebuilt() const { return *rebuilt_; }

  /// Nothing if the region must be compiled.
  std::optional<Blob> find_blob(const TenonGraph& region);
  /// Sets the request's `find_saved`, if there are packed constants that can serve.
  void offer_constants(InitRequest& request);

 private:
  std::shared_ptr<const SavedBackend> current();

  const OpenBackend& backend_;
  std::shared_ptr<Services> services_;
  std::shared_ptr<std::atomic<bool>> rebuilt_ = std::make_shared<std::atomic<bool>>(false);
  std::mutex mutex_;
  std::shared_ptr<const SavedBackend> saved_;
};

}  // namespace tenon
