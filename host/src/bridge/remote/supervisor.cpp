#include "bridge/remote/supervisor.hpp"

#include <algorithm>

#include "services/services.hpp"

namespace tenon {
namespace {

std::string encoded_traits(BackendTraits traits) {
  traits.description.clear();  // may hold what changes, such as free memory
  WireWriter out;
  write_traits(out, traits);
  return out.bytes();
}

}  // namespace

Supervisor::Supervisor(WorkerPlan plan, IsolationSettings settings,
                       std::shared_ptr<Services> services)
    : plan_(std::move(plan)),
      settings_(std::move(settings)),
      services_(std::move(services)),
      library_(open_regular_file(plan_.library).fd),
      session_(start(traits_)) {}

WorkerSessionPtr Supervisor::start(BackendTraits& traits) const {
  auto session = std::make_shared<WorkerSession>(plan_.backend_id, services_, settings_.timeout_ms);
  WorkerCall call(*session, Order::Open);
  call.set_timeout(settings_.start_timeout_ms);
  plan_.write(call.out());
  call.attach(library_);
  WireReader in = call.finish();
  traits = read_traits(in);
  return session;
}

bool Supervisor::usable() const {
  const int64_t restart_at = restart_at_;
  return restart_at == 0 || now_ns() >= restart_at;
}

std::string Supervisor::why_unusable() const {
  const std::lock_guard lock(mutex_);
  if (settings_.on_trial) {
    return last_failure_.code == ErrorCode::TimedOut
               ? last_failure_.message +
                     R"(; with no "timeout_ms", the limit is "canary_timeout_ms")"
               : last_failure_.message;
  }
  return formatted("{}; {}", last_failure_.message,
                   failures_ >= kMaxWorkerFailures ? "the backend is set aside for now"
                                                   : "it is about to restart");
}

WorkerSessionPtr Supervisor::running_session() {
  const std::lock_guard lock(mutex_);
  // A forked child leaves its parent's worker alone, and starts one of its own.
  if (session_ != nullptr && session_->ours()) return session_;
  session_.reset();
  if (!usable()) throw Exception({ErrorCode::BackendLost, why_unusable()});
  try {
    BackendTraits traits;
    WorkerSessionPtr session = start(traits);
    if (encoded_traits(traits) != encoded_traits(traits_)) {
      raise(ErrorCode::Failed, "it now has another device or other patterns");
    }
    session_ = std::move(session);
    ++restart_count_->restarts;
  } catch (const std::exception&) {
    count_failure(
        make_error(ErrorCode::BackendLost, "it could not restart: {}", current_error().message));
    throw Exception(last_failure_);
  }
  restart_at_ = 0;
  return session_;
}

Error Supervisor::handle_failure(const WorkerSessionPtr& session, Error error) {
  if (session == nullptr || (session->alive() && error.code != ErrorCode::BackendLost))
    return error;
  error = session->fail(error);
  const std::lock_guard lock(mutex_);
  // Of the calls that one death fails, only the first counts it.
  if (session_ == session) {
    session_.reset();
    count_failure(error);
  }
  return error;
}

void Supervisor::count_failure(const Error& cause) {
  last_failure_ = cause;
  ++losses_;
  if (settings_.on_trial) {
    restart_at_ = INT64_MAX;
    return;
  }
  const int failures = ++failures_;
  if (failures < kMaxWorkerFailures) {
    restart_at_ = now_ns() + ((kFirstBackOffMs << (failures - 1)) * 1'000'000);
    return;
  }
  const int64_t wait_ms = settings_.retry_ms
                          << std::min(failures - kMaxWorkerFailures, kMaxRetryDoublings);
  restart_at_ = now_ns() + (wait_ms * 1'000'000);
  const std::string reason =
      formatted("set aside after {} failures in a row, to be tried again in {} s; the last: {}",
                failures, static_cast<double>(wait_ms) / 1000, cause.message);
  if (settings_.on_set_aside) settings_.on_set_aside(reason, restart_at_);
  warn({cause.code, reason});
}

void Supervisor::note_healthy(const WorkerSessionPtr& session) {
  if (failures_ == 0) return;
  const std::lock_guard lock(mutex_);
  if (session_ != session || failures_.exchange(0) < kMaxWorkerFailures) return;
  services_->log.notice(plan_.backend_id + ": it was set aside, and serves again");
}

void Supervisor::warn(const Error& error) const {
  services_->log.warning_once(formatted("{}: {}", plan_.backend_id, error.message));
}

}  // namespace tenon
