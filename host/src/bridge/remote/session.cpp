#include "bridge/remote/session.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "bridge/remote/graph_codec.hpp"
#include "platform/machine.hpp"
#include "services/services.hpp"

namespace tenon {
namespace {

/// Bulk data comes in files, so this only has to hold messages and patterns.
constexpr size_t kMaxReportBytes = size_t{16} << 20U;
/// A smaller constant is cheaper to send each time than to give a page and a round trip.
constexpr size_t kSmallConstantBytes = 1024;
/// The same for a per-shape constant, which may never be needed again.
constexpr size_t kSmallPerShapeBytes = size_t{16} << 10U;
/// Long enough that a weight which was sent for `check` is still there for `init`.
constexpr std::chrono::seconds kIdleConstantLifetime(10);
/// For calls whose failure nobody could be told of.
constexpr int64_t kCleanUpTimeoutMs = 5000;

std::string_view activity_of(Order order) {
  constexpr std::string_view kActivities[] = {
      "open",    "close",        "destroy", "a transfer", "a transfer", "check",  "choose",
      "compile", "accepts_blob", "init",    "a transfer", "a transfer", "execute"};
  return kActivities[static_cast<size_t>(order)];
}

}  // namespace

RemoteObject::RemoteObject(WorkerSession& session, Parts parts)
    : session_(session), handle_(session.next_handle_++), parts_(std::move(parts)) {}

RemoteObject::~RemoteObject() {
  if (!session_.alive()) return;
  static_cast<void>(guarded([&]() -> Status {
    const std::lock_guard lock(session_.mutex_);
    session_.released_.push_back(handle_);
    return {};
  }));
}

WorkerSession::WorkerSession(std::string backend_id, std::shared_ptr<Services> services,
                             int64_t timeout_ms)
    : backend_id_(std::move(backend_id)),
      services_(std::move(services)),
      timeout_ms_(timeout_ms),
      child_(ChildProcess::spawn(worker_program(), {TENON_VERSION, "serve", backend_id_},
                                 ChildProcess::Output::Inherited)
                 .get()) {}

WorkerSession::~WorkerSession() {
  if (!alive()) return;
  const Status closed = guarded([&]() -> Status {
    WorkerCall call(*this, Order::Close);
    call.set_timeout(timeout_ms_ > 0 ? timeout_ms_ : kCleanUpTimeoutMs);
    call.finish();
    return {};
  });
  ended_ = true;
  if (!closed) services_->log.log(LogLevel::Debug, closed.error().message);
}

Error WorkerSession::fail(const Error& problem) {
  const std::lock_guard lock(end_mutex_);
  if (!ended_) {
    cause_ = problem;
    ended_ = true;
    child_->stop();
  }
  return cause_;
}

std::unique_ptr<Lane> WorkerSession::take_lane() {
  if (ended_) throw Exception(fail({}));
  if (std::unique_ptr<Lane> lane = idle_lanes_->take()) return lane;
  const std::lock_guard lock(mutex_);
  auto [near, far] = socket_pair();
  const int file = far.get();
  // If the worker is gone, the first use of the lane finds out.
  static_cast<void>(child_->channel().send({}, {&file, 1}, deadline_after(kCleanUpTimeoutMs)));
  return std::make_unique<Lane>(Lane{Channel(std::move(near), child_->lifeline())});
}

RemoteObjectPtr WorkerSession::share_constant(const TenonValue& value) {
  // Held for the transfer, so that no other lane names the constant before it has arrived.
  const std::lock_guard lock(constants_mutex_);
  SentConstant& sent = constants_[value.constant_id];
  sent.used = std::chrono::steady_clock::now();
  if (sent.object != nullptr) return sent.object;
  const FileDescriptor file =
      sealed_copy({static_cast<const std::byte*>(value.data), value.byte_size});
  auto object = std::make_shared<const RemoteObject>(*this);
  WorkerCall call(*this, Order::Constant);
  call.out().put(object->handle());
  call.attach(file);
  call.finish();
  sent.object = object;
  if ((value.flags & TENON_VALUE_PER_SHAPE) != 0) limit_per_shape_constants(value);
  return object;
}

// New shapes may come faster than their constants expire. One that is in use stays in the worker.
void WorkerSession::limit_per_shape_constants(const TenonValue& newest) {
  constexpr size_t kMostBytes = size_t{32} << 20U;
  constexpr size_t kMostConstants = 64;
  per_shape_.emplace_back(newest.constant_id, newest.byte_size);
  per_shape_bytes_ += newest.byte_size;
  while (per_shape_.size() > 1 &&
         (per_shape_bytes_ > kMostBytes || per_shape_.size() > kMostConstants)) {
    constants_.erase(per_shape_.front().first);
    per_shape_bytes_ -= per_shape_.front().second;
    per_shape_.pop_front();
  }
}

ShareConstant WorkerSession::sharing_into(RemoteObject::Parts& held) {
  return [this, &held](const TenonValue& value) -> RemoteHandle {
    const bool per_shape = (value.flags & TENON_VALUE_PER_SHAPE) != 0;
    const size_t small = per_shape ? kSmallPerShapeBytes : kSmallConstantBytes;
    if (value.constant_id == 0 || value.byte_size < small) return 0;
    return held.emplace_back(share_constant(value))->handle();
  };
}

RemoteObject::Parts WorkerSession::write_graph(WireWriter& out, const TenonGraph& graph) {
  RemoteObject::Parts constants;
  tenon::write_graph(out, graph, sharing_into(constants));
  return constants;
}

RemoteObject::Parts WorkerSession::write_shapes(WireWriter& out, const TenonGraph& graph,
                                                const TenonGraph& at_init) {
  RemoteObject::Parts constants;
  tenon::write_shapes(out, graph, at_init, sharing_into(constants));
  return constants;
}

RemoteObjectPtr WorkerSession::send_graph(const TenonGraph& graph) {
  WireWriter encoded;
  auto object = std::make_shared<const RemoteObject>(*this, write_graph(encoded, graph));
  WorkerCall call(*this, Order::Graph);
  call.out().put(object->handle()).text(encoded.bytes());
  call.finish();
  return object;
}

void WorkerSession::expire_constants() {
  const std::unique_lock lock(constants_mutex_, std::try_to_lock);
  const auto now = std::chrono::steady_clock::now();
  if (!lock || now < next_expiry_) return;
  next_expiry_ = now + std::chrono::seconds(1);
  std::erase_if(constants_, [&](const auto& entry) {
    const SentConstant& sent = entry.second;
    return sent.object.use_count() <= 1 && now - sent.used > kIdleConstantLifetime;
  });
}

void WorkerSession::flush() noexcept {
  if (!alive()) return;
  // If this ends the worker, the next call on the backend says so.
  static_cast<void>(guarded([&]() -> Status {
    expire_constants();
    WorkerCall call(*this, Order::Release);
    call.set_timeout(timeout_ms_ > 0 ? timeout_ms_ : kCleanUpTimeoutMs);
    call.finish();
    return {};
  }));
}

WorkerCall::WorkerCall(WorkerSession& session, Order order)
    : session_(session),
      lane_(session.take_lane()),
      order_(order),
      timeout_ms_(session.timeout_ms_) {
  out().clear().put(order).put(session.services_->tracer.enabled());
  out().put(session.services_->threads.total());
  const std::lock_guard lock(session.mutex_);
  out().list(session.released_.data(), session.released_.size());
  session.released_.clear();
}

WorkerCall::~WorkerCall() {
  if (!finished_) return;  // what the lane would say next is unknown, so it is closed
  lane_->report.files.clear();
  static_cast<void>(guarded([&]() -> Status {
    session_.idle_lanes_->put(std::move(lane_));
    return {};
  }));
}

void WorkerCall::require(const Status& status) {
  if (status) return;
  constexpr int64_t kGraceMs = 1000;
  Error problem = {ErrorCode::BackendLost, {}};
  if (status.error().code == ErrorCode::TimedOut) {
    problem = make_error(
        ErrorCode::TimedOut,
        "its worker gave no answer within {} ms ({}) in {}, and was killed by SIGKILL", timeout_ms_,
        timeout_ms_ == session_.timeout_ms_ || order_ != Order::Open ? "timeout_ms"
                                                                     : "probe_timeout_ms",
        activity_of(order_));
  } else if (status.error().code == ErrorCode::BackendLost) {
    // If another call ended the worker, fail() returns that call's cause instead of this one.
    problem.message = formatted("its worker {} in {}", session_.child_->stop(kGraceMs).text(),
                                activity_of(order_));
  } else {
    problem.message = formatted("its worker broke the protocol in {}: {}", activity_of(order_),
                                status.error().message);
  }
  throw Exception(session_.fail(problem));
}

void WorkerCall::relay_stop_until_report(Deadline deadline) {
  constexpr int64_t kPollMs = 10;
  while (run_ != nullptr && std::chrono::steady_clock::now() < deadline) {
    if (run_->should_stop()) {
      stop_flag_in(lane_->inputs.bytes.get()).store(1);
      run_ = nullptr;
    } else if (lane_->channel.wait_for_message(std::min(deadline, deadline_after(kPollMs)))) {
      return;
    }
  }
}

WireReader WorkerCall::finish(const Listener& listener) {
  const Deadline deadline = deadline_after(timeout_ms_);
  Services& services = *session_.services_;
  require(lane_->channel.send(out().bytes(), files_, deadline));
  while (true) {
    relay_stop_until_report(deadline);
    require(lane_->channel.receive(lane_->report, kMaxReportBytes, deadline));
    WireReader in(lane_->report.bytes);
    const Report report = in.choice(Report::AllocateOutput);
    if (report == Report::Done) {
      finished_ = true;
      return in;
    }
    if (report == Report::Failed) {
      const Error error = {in.choice(ErrorCode::Cancelled), printable(in.view())};
      finished_ = true;
      throw Exception(error);
    }
    if (report == Report::Log) {
      const LogLevel level = in.choice(LogLevel::Error);
      services.log.log(level, printable(in.view()));
    } else if (report == Report::Event) {
      const std::string_view name = in.view();
      const auto begin = in.get<int64_t>();
      services.tracer.record(name, session_.backend_id_, begin, in.get<int64_t>());
    } else {
      answer(report, in, listener, deadline);
    }
    // Without this, an endless stream of reports would never time out.
    if (std::chrono::steady_clock::now() > deadline) require(Error{ErrorCode::TimedOut, {}});
  }
}

void WorkerCall::answer(Report question, WireReader& in, const Listener& listener,
                        Deadline deadline) {
  if (!listener) WireReader::reject();
  const auto file = guarded([&]() -> Result<FileDescriptor> { return listener(question, in); });
  if (!file && file.error().code == ErrorCode::BackendLost) throw Exception(file.error());
  if (question == Report::Filled) return;
  WireWriter reply;
  reply.put(file.ok());
  if (!file) reply.put(file.error().code).text(file.error().message);
  const int fd = file ? file->get() : -1;
  require(lane_->channel.send(reply.bytes(), {&fd, fd >= 0 ? 1U : 0U}, deadline));
}

SharedBytes WorkerCall::returned_bytes() const {
  if (lane_->report.files.size() != 1) WireReader::reject();
  return read_sealed_copy(lane_->report.files[0]);
}

}  // namespace tenon
