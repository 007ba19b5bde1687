#include "server/server.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/error.hpp"
#include "server/listener.hpp"
#include "server/routes.hpp"

namespace tenon::server {
namespace {

sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGHUP, SIG_DFL);   // `nohup` ignores it
  std::signal(SIGPIPE, SIG_IGN);  // the log's reader may go away
  return signals;
}

void allow_many_connections() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 131'072));
  setrlimit(RLIMIT_NOFILE, &files);
}

/// Reloads on a thread of its own, so that SIGTERM never waits for a canary. Signals that come
/// during a reload make one more.
class Reloader {
 public:
  explicit Reloader(Repository& repository)
      : thread_([this, &repository](const std::stop_token& stop) { work(repository, stop); }) {}

  void request() {
    const std::lock_guard lock(mutex_);
    wanted_ = true;
    changed_.notify_one();
  }

  /// False if a reload is still going on.
  bool stop() {
    thread_.request_stop();
    const std::lock_guard lock(mutex_);
    return !busy_;
  }

 private:
  void work(Repository& repository, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return wanted_; }) && !stop.stop_requested()) {
      wanted_ = false;
      busy_ = true;
      lock.unlock();
      repository.reload();
      malloc_trim(0);  // what the old versions freed
      lock.lock();
      busy_ = false;
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool wanted_ = false;
  bool busy_ = false;
  std::jthread thread_;
};

int serve_until_stopped(const ServeOptions& options, Log& log) {
  const sigset_t signals = block_signals();
  allow_many_connections();
  HostOptions host_options = options.host;
  host_options.log = [&log](LogLevel level, std::string_view line) { log.write(level, line); };
  const Host host = Host::open(host_options).get();
  ServerSettings address = deployment_of(host).server;
  if (!options.listen.empty() && !address.set_address(options.listen)) {
    raise(ErrorCode::InvalidConfig, "--listen takes HOST:PORT, such as 127.0.0.1:8000, not {}",
          in_quotes(options.listen));
  }
  // First, so that a port in use is told at once. Early clients wait in its backlog.
  Listener listener(address.host, address.port);
  Repository repository(host, log);
  Routes routes(repository, log);
  listener.start(routes);
  log.write(LogLevel::Notice, "listening on " + listener.url(), {{"url", listener.url()}});

  Reloader reloader(repository);
  for (int number = 0; sigwait(&signals, &number) == 0 && number == SIGHUP;) reloader.request();

  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_UNBLOCK, &interrupt, nullptr);  // for someone who will not wait

  const ServerSettings settings = repository.settings();
  const auto last_start = Clock::now() + std::chrono::milliseconds(settings.drain_delay_ms);
  log.write(LogLevel::Notice, "stopping, once the accepted requests are answered");
  routes.drain(last_start);
  reloader.stop();
  std::this_thread::sleep_until(last_start);
  const auto deadline = last_start + std::chrono::milliseconds(settings.drain_timeout_ms);
  const bool answered = listener.wait_for_requests_before(last_start, deadline);
  if (!answered) log.write(LogLevel::Error, "requests were cut off by drain_timeout_ms");
  // A thread may be held by a client, or by a plugin that hangs. Workers end with this process.
  const auto patience = Clock::now() + std::chrono::seconds(1);
  const bool is_idle = listener.stop(patience) && reloader.stop() && repository.close(patience);
  log.write(LogLevel::Notice, "stopped");
  if (!is_idle) std::_Exit(answered ? 0 : 1);
  return answered ? 0 : 1;
}

}  // namespace

int serve(const ServeOptions& options) {
  Log log(options.json_log);
  try {
    return serve_until_stopped(options, log);
  } catch (const Exception& exception) {
    if (!log.is_json()) throw;
    log.write(LogLevel::Error, exception.what());
    return exception.error().code == ErrorCode::InvalidConfig ? 2 : 1;
  }
}

}  // namespace tenon::server
