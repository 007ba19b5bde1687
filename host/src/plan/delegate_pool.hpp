// The delegates of one region: as many as run it at once.
#pragma once

#include <atomic>
#include <condition_variable>

#include "bridge/backend.hpp"

namespace tenon {

/// Bytes that a method's delegates keep, for the plan cache's limit.
using ByteCount = std::atomic<size_t>;

/// Never 0, and never the same twice.
uint64_t next_shape_id();

class DelegatePool {
 public:
  DelegatePool(std::shared_ptr<Backend> backend, InitRequest request,
               std::shared_ptr<ByteCount> kept);
  DelegatePool(const DelegatePool&) = delete;
  DelegatePool& operator=(const DelegatePool&) = delete;
  ~DelegatePool();

  /// Makes the first delegate; call it once, before execute. Throws on failure.
  void init();
  /// On an idle delegate, or a new one, or after waiting for one if no more can be made.
  Status execute(const ExecuteRequest& request);

  const InitRequest& request() const { return request_; }
  /// Goes with request().graph.
  uint64_t shape_id() const { return shape_id_; }
  std::vector<StoredConstantPtr> stored_constants() const;

 private:
  /// Null if the run is stopped while it waits.
  Delegate* borrow(const RunMemory& run);
  void give_back(Delegate* delegate);
  Delegate* adopt(std::unique_ptr<Delegate> delegate);

  std::shared_ptr<Backend> backend_;
  InitRequest request_;
  std::shared_ptr<ByteCount> kept_;
  size_t kept_here_ = 0;
  uint64_t shape_id_ = next_shape_id();
  Delegate* first_ = nullptr;

  std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<std::unique_ptr<Delegate>> delegates_;
  std::vector<Delegate*> idle_;
  uint64_t may_add_ = 0;
};

}  // namespace tenon
