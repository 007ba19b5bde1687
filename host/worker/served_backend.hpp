// What all of a worker's lanes share.
#pragma once

#include <deque>
#include <unordered_map>

#include "bridge/remote/protocol.hpp"
#include "platform/channel.hpp"
#include "services/services.hpp"

namespace tenon {

/// The worker's end of a lane. A plugin's own threads may log and ask while its thread is in a
/// call.
class Reporter {
 public:
  explicit Reporter(FileDescriptor socket) : channel_(std::move(socket)) {}

  /// False once the host has closed the lane.
  bool next_order(Message& order) const;
  Status send(const WireWriter& report, const FileDescriptor& file = FileDescriptor());
  /// Returns the file that the host answers with, if any, and throws its error.
  FileDescriptor ask(const WireWriter& question);

 private:
  Channel channel_;
  std::mutex send_mutex_;
  std::mutex ask_mutex_;
};

/// The lanes that are in a call, and so have the host listening. Thread-safe.
class BusyLanes {
 public:
  class Entry {
   public:
    Entry(BusyLanes& lanes, Reporter& lane);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    BusyLanes& lanes_;
    Reporter& lane_;
  };

  /// Calls `use(Reporter&)` with one of them, whose call cannot end meanwhile, if there is any.
  template <class Use>
  void with_any(const Use& use) {
    const std::lock_guard lock(mutex_);
    if (!lanes_.empty()) use(*lanes_.back());
  }

 private:
  std::mutex mutex_;
  std::vector<Reporter*> lanes_;
};

/// Sends log lines at once, so that those before a crash arrive. While no lane is in a call, lines
/// wait for the next.
class LogOutbox {
 public:
  void post(LogLevel level, std::string_view message);
  void deliver();

  BusyLanes lanes;

 private:
  std::mutex mutex_;
  std::deque<WireWriter> waiting_;
};

struct ServedDelegate {
  std::shared_ptr<const TenonGraph> graph;
  /// Those in its init or execute. Its constant store reaches the host through them.
  BusyLanes lanes;
  std::unique_ptr<Delegate> delegate;
};

/// What the host's handles name. Thread-safe.
class ObjectTable {
 public:
  template <class T>
  void add(RemoteHandle handle, std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    objects_[handle] = std::const_pointer_cast<std::remove_const_t<T>>(std::move(object));
  }
  template <class T>
  std::shared_ptr<T> at(RemoteHandle handle) {
    const std::lock_guard lock(mutex_);
    return std::static_pointer_cast<T>(objects_.at(handle));
  }
  void remove(RemoteHandle handle);
  void clear();

 private:
  std::mutex mutex_;
  std::unordered_map<RemoteHandle, std::shared_ptr<void>> objects_;
};

struct ServedBackend {
  LogOutbox outbox;
  std::shared_ptr<Services> services = std::make_shared<Services>(
      [this](LogLevel level, std::string_view message) { outbox.post(level, message); });
  ObjectTable objects;

  /// `library` is the file that the host admitted.
  void open(const WorkerPlan& plan, const FileDescriptor& library);
  void close();
  std::shared_ptr<Backend> backend();

 private:
  std::mutex mutex_;
  std::shared_ptr<Backend> backend_;
};

}  // namespace tenon
