#include "platform/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

constexpr int kChannelFd = 3;
constexpr int kLifelineFd = 4;
constexpr size_t kCapturedBytes = size_t{64} << 10U;
constexpr int64_t kWardenPatienceMs = 5000;

/// How a child starts: its descriptors, a process group of its own, and default signal handling.
class SpawnPlan {
 public:
  SpawnPlan() {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(
        &attributes_, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  }
  SpawnPlan(const SpawnPlan&) = delete;
  SpawnPlan& operator=(const SpawnPlan&) = delete;
  ~SpawnPlan() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  void pass(const FileDescriptor& file, int as) {
    // Duplicated to a high number first, so that one dup2 cannot overwrite the source of the next.
    copies_.emplace_back(fcntl(file.get(), F_DUPFD_CLOEXEC, kLifelineFd + 1));
    if (!copies_.back()) failure_ = errno;
    posix_spawn_file_actions_adddup2(&actions_, copies_.back().get(), as);
  }
  void silence(int fd) { posix_spawn_file_actions_addopen(&actions_, fd, "/dev/null", O_RDWR, 0); }

  int start(const std::filesystem::path& program, std::vector<std::string> arguments) {
    const std::vector<std::string> emulator = emulator_command();
    arguments.insert(arguments.begin(),
                     !emulator.empty() && program == kThisProgram ? path_of_program() : program);
    if (!emulator.empty() && access(arguments[0].c_str(), X_OK) != 0) failure_ = errno;
    arguments.insert(arguments.begin(), emulator.begin(), emulator.end());
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
    char** variables = getauxval(AT_SECURE) != 0 ? &argv.back() : environ;
    pid_t child = 0;
    if (failure_ == 0) {
      failure_ = posix_spawn(&child, argv[0], &actions_, &attributes_, argv.data(), variables);
    }
    errno = failure_;
    if (failure_ != 0) throw Exception(system_failure(program, "start"));
    return child;
  }

 private:
  posix_spawn_file_actions_t actions_ = {};
  posix_spawnattr_t attributes_ = {};
  std::vector<FileDescriptor> copies_;
  int failure_ = 0;
};

/// A file of fixed size. Unlike a pipe it needs no reader, and writes past its end just fail.
FileDescriptor capture_file() {
  FileDescriptor file(memfd_create("tenon-errors", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const size_t size = std::min(kCapturedBytes, file_size_limit());
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return FileDescriptor();
  }
  return file;
}

Ending ending_of(int wait_status) {
  if (WIFSIGNALED(wait_status)) return {WTERMSIG(wait_status), 0};
  return {0, WEXITSTATUS(wait_status)};
}

/// Orphans are handed to the warden, so killing children until none is left reaches them all.
void kill_descendants(pid_t worker) {
  constexpr int kBlindTries = 200;
  // Without /proc no child is listed, and only those that stayed in the worker's group are reached.
  for (int blind = 0; blind < kBlindTries && waitpid(-1, nullptr, WNOHANG) >= 0;) {
    const std::vector<int> children = child_processes(getpid());
    for (const int child : children) kill(child, SIGKILL);
    if (children.empty() && blind++ == 0) kill(-worker, SIGKILL);
    usleep(500);
  }
}

/// closefrom() aborts on a kernel before 5.9 that has no /proc.
void close_descriptors_from(int first) {
  if (close_range(static_cast<unsigned>(first), ~0U, 0) == 0) return;
  if (access("/proc/self/fd", R_OK) == 0) return closefrom(first);
  const long end = std::min(sysconf(_SC_OPEN_MAX), long{1} << 20U);
  for (int fd = first; fd < end; ++fd) close(fd);
}

[[noreturn]] void run_warden(pid_t host, pid_t worker, const sigset_t& signals) {
  prctl(PR_SET_NAME, "tenon-warden");
  const FileDescriptor events(signalfd(-1, &signals, SFD_NONBLOCK));
  int status = 0;
  bool ended = false;
  while (!ended && getppid() == host) {
    std::array<pollfd, 2> watched = {{{kLifelineFd, POLLIN, 0}, {events.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), events ? -1 : 100);
    signalfd_siginfo event = {};
    const bool signalled = read(events.get(), &event, sizeof(event)) > 0;
    if (watched[0].revents != 0 || (signalled && event.ssi_signo == SIGTERM)) break;
    for (pid_t gone = 0; !ended && (gone = waitpid(-1, &status, WNOHANG)) > 0;)
      ended = gone == worker;
  }
  if (!ended) {
    kill(worker, SIGKILL);
    waitpid(worker, &status, 0);
  }
  kill_descendants(worker);
  send(kLifelineFd, &status, sizeof(status), MSG_NOSIGNAL);
  _exit(0);
}

}  // namespace

std::string Ending::text() const {
  if (signal == 0) return formatted("exited with status {}", exit_status);
  const char* name = sigabbrev_np(signal);
  if (name == nullptr) return formatted("was killed by signal {}", signal);
  return formatted("was killed by SIG{} ({})", name, sigdescr_np(signal));
}

Result<std::unique_ptr<ChildProcess>> ChildProcess::spawn(const std::filesystem::path& program,
                                                          const std::vector<std::string>& arguments,
                                                          Output output) try {
  auto talk = socket_pair();
  auto lifeline = socket_pair();
  // Sent, since under gVisor SO_PEERCRED does not name the other end of a socket pair.
  const pid_t host = getpid();
  send(lifeline.first.get(), &host, sizeof(host), MSG_NOSIGNAL);
  auto child = std::make_unique<ChildProcess>();
  SpawnPlan plan;
  plan.silence(STDIN_FILENO);
  if (output == Output::Captured) {
    plan.silence(STDOUT_FILENO);
    plan.silence(STDERR_FILENO);
    child->errors_ = capture_file();
    if (child->errors_) plan.pass(child->errors_, STDERR_FILENO);
  }
  plan.pass(talk.second, kChannelFd);
  plan.pass(lifeline.second, kLifelineFd);
  const bool without_proc = program == kThisProgram && access(kThisProgram, X_OK) != 0;
  child->warden_ = plan.start(without_proc ? path_of_program() : program, arguments);
  child->owner_ = host;
  child->lifeline_ = std::move(lifeline.first);
  child->channel_ = Channel(std::move(talk.first), child->lifeline());
  return child;
} catch (const Exception& exception) {
  return exception.error();
}

bool ChildProcess::ours() const { return owner_ == getpid(); }

Ending ChildProcess::stop(int64_t grace_ms) {
  if (!ours()) return {};
  const std::lock_guard lock(mutex_);
  if (ending_) return *ending_;
  if (grace_ms > 0) wait_readable(lifeline(), deadline_after(grace_ms));
  shutdown(lifeline(), SHUT_WR);
  if (!wait_readable(lifeline(), deadline_after(kWardenPatienceMs))) kill(warden_, SIGKILL);
  // If the warden sent no status, its own is used, or SIGKILL if the application has reaped it.
  int status = SIGKILL;
  while (waitpid(warden_, &status, 0) < 0 && errno == EINTR) {
  }
  recv(lifeline(), &status, sizeof(status), MSG_DONTWAIT | MSG_PEEK);
  ending_ = ending_of(status);
  return *ending_;
}

std::string ChildProcess::last_words() const {
  constexpr size_t kShown = 240;
  std::string text(kCapturedBytes, '\0');
  if (!errors_ || pread(errors_.get(), text.data(), text.size(), 0) <= 0) return {};
  std::string line;
  for (const char letter : std::string_view(text).substr(0, text.find('\0'))) {
    const bool blank = letter == ' ' || letter == '\n';
    if (!blank || (!line.empty() && line.back() != ' ')) line += blank ? ' ' : letter;
  }
  if (line.ends_with(' ')) line.pop_back();
  return line.size() > kShown ? "..." + line.substr(line.size() - kShown) : line;
}

Result<Channel> become_supervised() {
  pid_t host = 0;
  if (recv(kLifelineFd, &host, sizeof(host), MSG_DONTWAIT) != sizeof(host)) {
    return Error{ErrorCode::InvalidArgument, "this program is started by Tenon, not by hand"};
  }
  close_descriptors_from(kLifelineFd + 1);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGTERM}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  // A fork of the host may keep the lifeline open after the host has died, so a signal is asked
  // for too. It also comes when the spawning thread ends, so the warden then checks getppid().
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t warden = getpid();
  const pid_t worker = fork();
  if (worker < 0) return system_failure("a process", "start");
  if (worker > 0) {
    close(kChannelFd);
    run_warden(host, worker, signals);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != warden) _exit(1);
  setpgid(0, 0);
  close(kLifelineFd);
  fcntl(kChannelFd, F_SETFD, FD_CLOEXEC);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  // It is not in the terminal's foreground group, where printing could otherwise suspend it.
  std::signal(SIGTTOU, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a write past `ulimit -f` then only fails
  return Channel(FileDescriptor(kChannelFd));
}

int process_id() { return getpid(); }

void forbid_core_dumps() {
  const rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

}  // namespace tenon
