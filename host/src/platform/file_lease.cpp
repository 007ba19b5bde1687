#include "platform/file_lease.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <mutex>
#include <vector>

#include "platform/background_thread.hpp"

namespace tenon {
namespace {

/// It is sent to the watching thread alone, and is ignored by default should one go astray.
constexpr int kLeaseSignal = SIGURG;

/// Those whose every write passes through this kernel.
bool is_on_local_disk(const FileDescriptor& file) {
  constexpr int64_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<int64_t, 7> kLocal = {
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
      TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, kZfsMagic};
  struct statfs disk = {};
  return fstatfs(file.get(), &disk) == 0 && std::ranges::find(kLocal, disk.f_type) != kLocal.end();
}

class LeaseWatcher {
 public:
  static LeaseWatcher& instance() {
    // Never destroyed: its thread may outlive the static destructors.
    static auto* const watcher = std::make_unique<LeaseWatcher>().release();
    [[maybe_unused]] static const int once = pthread_atfork(
        [] {
          watcher->mutex_.lock();
          watcher->give_up(true);
          watcher->wake_if_idle();
        },
        [] { watcher->mutex_.unlock(); },
        [] {
          watcher->thread_ = 0;
          watcher->mutex_.unlock();
        });
    return *watcher;
  }

  bool add(const void* holder, int file, std::function<void()> on_writer) {
    const std::lock_guard lock(mutex_);
    leases_.reserve(leases_.size() + 1);
    if (thread_ == 0 && !start()) return false;
    const f_owner_ex owner = {F_OWNER_TID, thread_};
    const bool taken = fcntl(file, F_SETOWN_EX, &owner) == 0 &&
                       fcntl(file, F_SETSIG, kLeaseSignal) == 0 &&
                       fcntl(file, F_SETLEASE, F_RDLCK) == 0;
    if (taken) leases_.push_back({holder, file, std::move(on_writer)});
    wake_if_idle();
    return taken;
  }

  void remove(const void* holder) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(leases_, holder, &Lease::holder);
    if (found == leases_.end()) return;
    fcntl(found->file, F_SETLEASE, F_UNLCK);
    leases_.erase(found);
    wake_if_idle();
  }

 private:
  struct Lease {
    const void* holder;
    int file;
    std::function<void()> on_writer;
  };

  bool start() {
    const auto started = std::make_shared<std::promise<pid_t>>();
    std::future<pid_t> id = started->get_future();
    const bool running = start_background_thread("tenon-files", [this, started] {
      started->set_value(gettid());
      watch();
    });
    if (running) thread_ = id.get();
    return running;
  }

  void watch() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, kLeaseSignal);
    while (true) {
      sigwaitinfo(&signals, nullptr);
      const std::lock_guard lock(mutex_);
      give_up(false);
      if (!leases_.empty()) continue;
      thread_ = 0;
      return;
    }
  }

  /// Signals merge, so each lease is asked whether a writer waits for it.
  void give_up(bool all) {
    std::erase_if(leases_, [&](const Lease& lease) {
      if (!all && fcntl(lease.file, F_GETLEASE) == F_RDLCK) return false;
      lease.on_writer();
      return true;
    });
  }

  void wake_if_idle() const {
    if (leases_.empty() && thread_ != 0) tgkill(getpid(), thread_, kLeaseSignal);
  }

  std::mutex mutex_;
  std::vector<Lease> leases_;
  pid_t thread_ = 0;
};

}  // namespace

bool take_lease(const void* holder, const FileDescriptor& file, std::function<void()> on_writer) {
  return is_on_local_disk(file) &&
         LeaseWatcher::instance().add(holder, file.get(), std::move(on_writer));
}

bool release_writers(const FileDescriptor& file) {
  return fcntl(file.get(), F_SETLEASE, F_UNLCK) == 0;
}

void end_lease(const void* holder) { LeaseWatcher::instance().remove(holder); }

}  // namespace tenon
