// One life of an isolated backend's worker, from the host's side.
#pragma once

#include <atomic>
#include <unordered_map>

#include "bridge/remote/protocol.hpp"
#include "platform/process.hpp"
#include "platform/shared_memory.hpp"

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

struct Lane {
  Channel channel;
  /// For tensors. The worker cannot write to the first.
  SharedMemory inputs = {};
  SharedMemory outputs = {};
  WireWriter order = {};
  Message report = {};
};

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
  /// Ends the worker over `problem`, unless it has ended. Returns the cause of its end.
  Error fail(const Error& problem);

  /// Writes a graph, first sending those of its large constants that the worker lacks. They stay
  /// there while the result lives, and for a while after.
  RemoteObject::Parts write_graph(WireWriter& out, const TenonGraph& graph);
  RemoteObjectPtr send_graph(const TenonGraph& graph);
  /// Lets go of the constants that were sent only to be checked, if it is time to.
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
  RemoteObjectPtr share_constant(const TenonValue& value);

  std::string backend_id_;
  std::shared_ptr<Services> services_;
  int64_t timeout_ms_;
  std::unique_ptr<ChildProcess> child_;
  std::atomic<RemoteHandle> next_handle_ = 1;

  std::mutex end_mutex_;
  std::atomic<bool> ended_ = false;
  Error cause_;

  std::mutex mutex_;
  /// The last one is taken first: its thread's caches and OpenMP team are the warmest.
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
  std::vector<RemoteHandle> released_;

  std::mutex constants_mutex_;
  std::unordered_map<uint64_t, SentConstant> constants_;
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

  /// Sends the order and waits. Returns what follows Done; throws what follows Failed.
  WireReader finish(const Listener& listener = {});
  /// The contents of the file that came with Done.
  SharedBytes returned_bytes() const;

 private:
  void require(const Status& status);
  void answer(Report question, WireReader& in, const Listener& listener, Deadline deadline);

  WorkerSession& session_;
  std::unique_ptr<Lane> lane_;
  Order order_;
  int64_t timeout_ms_;
  std::vector<int> files_;
  bool finished_ = false;
};

}  // namespace tenon
