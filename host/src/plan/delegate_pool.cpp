#include "plan/delegate_pool.hpp"

#include "base/error.hpp"
#include "services/stop_check.hpp"

namespace tenon {

uint64_t next_shape_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

DelegatePool::DelegatePool(std::shared_ptr<Backend> backend, InitRequest request,
                           std::shared_ptr<ByteCount> kept)
    : backend_(std::move(backend)), request_(std::move(request)), kept_(std::move(kept)) {}

DelegatePool::~DelegatePool() { *kept_ -= kept_here_; }

void DelegatePool::init() {
  auto delegate = backend_->init(request_);
  if (!delegate) throw Exception(at_place("init failed", delegate.error()));
  first_ = adopt(std::move(*delegate));
  idle_.push_back(first_);
  const uint64_t cap = backend_->traits().max_delegates;
  may_add_ = cap == 0 ? UINT64_MAX : cap - 1;
}

Delegate* DelegatePool::adopt(std::unique_ptr<Delegate> delegate) {
  kept_here_ += delegate->kept_bytes();
  *kept_ += delegate->kept_bytes();
  idle_.reserve(delegates_.size() + 1);  // so that giving one back cannot fail
  return delegates_.emplace_back(std::move(delegate)).get();
}

Delegate* DelegatePool::borrow(const RunMemory& run) {
  std::unique_lock lock(mutex_);
  if (idle_.empty() && may_add_ > 0) {
    --may_add_;
    lock.unlock();
    auto delegate = backend_->init(request_);
    lock.lock();
    if (delegate) return adopt(std::move(*delegate));
    // A device that is full has set its own cap; one that is restarting has not.
    may_add_ = backend_->usable() ? 0 : may_add_ + 1;
  }
  while (!freed_.wait_for(lock, StopCheck::kLongestWait, [&] { return !idle_.empty(); })) {
    lock.unlock();  // the caller's own code may run
    if (run.should_stop()) return nullptr;
    lock.lock();
  }
  Delegate* delegate = idle_.back();
  idle_.pop_back();
  return delegate;
}

void DelegatePool::give_back(Delegate* delegate) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(delegate);
  freed_.notify_one();
}

Status DelegatePool::execute(const ExecuteRequest& request) {
  if (backend_->traits().reentrant) return first_->execute(request);
  const auto release = [this](Delegate* delegate) { give_back(delegate); };
  const std::unique_ptr<Delegate, decltype(release)> delegate(borrow(request.memory), release);
  if (!delegate) return Error{ErrorCode::Cancelled, "stopped while waiting for a delegate"};
  return delegate->execute(request);
}

std::vector<StoredConstantPtr> DelegatePool::stored_constants() const {
  return first_ == nullptr ? std::vector<StoredConstantPtr>() : first_->stored_constants();
}

}  // namespace tenon
