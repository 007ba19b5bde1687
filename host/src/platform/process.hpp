// Child processes that cannot outlive the host.
//
// The spawned program forks. The child does the work. Its parent, the warden, runs no plugin code:
// it waits for the child to end, or for the host to hang up or die, then kills every descendant and
// reports the child's status. So nothing depends on how the application handles SIGCHLD, or on
// which of its threads spawned.
#pragma once

#include <mutex>

#include "platform/channel.hpp"

namespace tenon {

struct Ending {
  /// 0 if it exited.
  int signal = 0;
  int exit_status = 0;

  /// "was killed by SIGSEGV (Segmentation fault)", "exited with status 3".
  std::string text() const;
};

class ChildProcess {
 public:
  enum class Output {
    Inherited,
    /// Standard output is dropped, and the start of standard error is kept for last_words().
    Captured,
  };

  /// `program` must begin with become_supervised().
  static Result<std::unique_ptr<ChildProcess>> spawn(const std::filesystem::path& program,
                                                     const std::vector<std::string>& arguments,
                                                     Output output);
  ChildProcess() = default;
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { stop(); }

  const Channel& channel() const { return channel_; }
  /// Becomes readable when the process has ended: for more channels to it.
  int lifeline() const { return lifeline_.get(); }
  /// False in a fork of the process that spawned it, where it must be left alone.
  bool ours() const;

  /// Gives it `grace_ms` to end by itself, then kills it. Returns once it and all that it started
  /// are gone. May be called again, from any thread.
  Ending stop(int64_t grace_ms = 0);
  /// The end of what was captured, on one line.
  std::string last_words() const;

 private:
  int owner_ = 0;
  int warden_ = 0;
  FileDescriptor lifeline_;
  FileDescriptor errors_;
  Channel channel_;
  std::mutex mutex_;
  std::optional<Ending> ending_;
};

/// The child's side. Returns, in the process that does the work, its channel to the host; fails if
/// this program was not started by ChildProcess.
Result<Channel> become_supervised();

/// For ChildProcess::spawn: the running program, even if its file has since been replaced.
inline constexpr const char* kThisProgram = "/proc/self/exe";

int process_id();
/// For a process whose crash is an expected outcome.
void forbid_core_dumps();

}  // namespace tenon
