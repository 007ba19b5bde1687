// One life of an isolated backend's worker, from the host's side.
#pragma once

#include <atomic>
#include <deque>
#include <unordered_map>

#include "bridge/remote/graph_codec.hpp"
#include "bridge/remote/idle_lanes.hpp"
#include "platform/process.hpp"

namespace tenon {

class WorkerSession;

/// Something that the worker keeps for as long as this lives. It must not outlive its session.
class RemoteObject {
 public:
  using Parts = std::vector<std::shared_ptr<const RemoteObject>>;

  explicit RemoteObject(WorkerSession& session, Parts parts = {});
  RemoteObject(const RemoteObject&) = delete;
  RemoteObject& operator=(const RemoteObject&) = delete;
  ~RemoteObject();

  RemoteHandle handle() const { return handle_; }

 private:
  WorkerSession& session_;
  RemoteHandle handle_;
  Parts parts_;
};

using RemoteObjectPtr = std::shared_ptr<const RemoteObject>;

/// Thread-safe. Its calls throw; BackendLost means that the worker is of no more use.
class WorkerSession {
 public:
  /// Starts a worker that has no backend yet. `timeout_ms` is for each call; 0 for no limit.
  WorkerSession(std::string backend_id, std::shared_ptr<Services> services, int64_t timeout_ms);
  WorkerSession(const WorkerSession&) = delete;
  WorkerSession& operator=(const WorkerSession&) = delete;
  ~WorkerSession();

  /// False in a fork of the process that started it.
  bool ours() const { return child_->ours(); }
  bool alive() const { return !ended_ && ours(); }
  /// Ends the worker because of `problem`, unless it has ended already. Returns the first cause.
  Error fail(const Error& problem);

  /// Writes a graph, first sending those of its large constants that the worker lacks. They stay
  /// there while the result lives, and for a while after.
  RemoteObject::Parts write_graph(WireWriter& out, const TenonGraph& graph);
  /// The same for write_shapes().
  RemoteObject::Parts write_shapes(WireWriter& out, const TenonGraph& graph,
                                   const TenonGraph& at_init);
  RemoteObjectPtr send_graph(const TenonGraph& graph);
  /// Releases the constants that no delegate holds and no call has used for a while.
  void expire_constants();
  /// Tells the worker now of what was released, rather than with the next call.
  void flush() noexcept;

 private:
  friend class RemoteObject;
  friend class WorkerCall;

  struct SentConstant {
    RemoteObjectPtr object;
    std::chrono::steady_clock::time_point used;
  };

  std::unique_ptr<Lane> take_lane();
  ShareConstant sharing_into(RemoteObject::Parts& held);
  RemoteObjectPtr share_constant(const TenonValue& value);
  void limit_per_shape_constants(const TenonValue& newest);

  std::string backend_id_;
  std::shared_ptr<Services> services_;
  int64_t timeout_ms_;
  std::unique_ptr<ChildProcess> child_;
  std::atomic<RemoteHandle> next_handle_ = 1;

  std::mutex end_mutex_;
  std::atomic<bool> ended_ = false;
  Error cause_;

  std::shared_ptr<IdleLanes> idle_lanes_ = std::make_shared<IdleLanes>();
  std::mutex mutex_;
  std::vector<RemoteHandle> released_;

  std::mutex constants_mutex_;
  std::unordered_map<uint64_t, SentConstant> constants_;
  /// The ids and sizes of the per-shape ones, the oldest first.
  std::deque<std::pair<uint64_t, size_t>> per_shape_;
  size_t per_shape_bytes_ = 0;
  std::chrono::steady_clock::time_point next_expiry_;
};

/// One order and its reports, on a lane that it holds meanwhile.
class WorkerCall {
 public:
  /// Deals with a report that only one kind of order can get. For a question it returns the
  /// answer's file, or none, and may throw to have the error sent instead.
  using Listener = std::function<FileDescriptor(Report, WireReader&)>;

  WorkerCall(WorkerSession& session, Order order);
  WorkerCall(const WorkerCall&) = delete;
  WorkerCall& operator=(const WorkerCall&) = delete;
  ~WorkerCall();

  Lane& lane() { return *lane_; }
  WireWriter& out() { return lane_->order; }
  void attach(const FileDescriptor& file) { files_.push_back(file.get()); }
  void set_timeout(int64_t milliseconds) { timeout_ms_ = milliseconds; }
  /// While finish() waits, it passes on to the worker that the run should stop.
  void follow(const RunMemory& run) { run_ = &run; }

  /// Sends the order and waits. Returns what follows Done; throws what follows Failed.
  WireReader finish(const Listener& listener = {});
  /// The contents of the file that came with Done.
  SharedBytes returned_bytes() const;

 private:
  void require(const Status& status);
  void relay_stop_until_report(Deadline deadline);
  void answer(Report question, WireReader& in, const Listener& listener, Deadline deadline);

  WorkerSession& session_;
  std::unique_ptr<Lane> lane_;
  Order order_;
  int64_t timeout_ms_;
  const RunMemory* run_ = nullptr;
  std::vector<int> files_;
  bool finished_ = false;
};

}  // namespace tenon
