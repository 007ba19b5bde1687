// Accepts connections, and gives each a thread.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "platform/files.hpp"
#include "server/connection.hpp"

namespace tenon::server {

class Listener {
 public:
  /// Throws if it cannot listen there. Port 0 is any free one.
  Listener(const std::string& host, uint16_t port);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { stop(Clock::time_point::max()); }

  /// "http://127.0.0.1:8000".
  const std::string& url() const { return url_; }
  /// `service` must last until stop() has returned true.
  void start(HttpService& service);

  /// Until every request that began before `time` is answered. False if the deadline came first.
  bool wait_for_requests_before(Clock::time_point time, Clock::time_point deadline);
  /// Accepts no more, and closes each connection when it is idle. False if one is left at the
  /// deadline.
  bool stop(Clock::time_point deadline);

 private:
  struct TurnedAway {
    FileDescriptor socket;
    Clock::time_point until;
  };

  void accept_all(HttpService& service);
  void admit(FileDescriptor socket, HttpService& service);
  void turn_away(FileDescriptor socket, HttpService& service, const std::string& why);

  FileDescriptor socket_;
  FileDescriptor stop_event_;
  std::string url_;
  std::atomic<int64_t> buffered_ = 0;
  /// Kept open for a moment, so that their clients can read why.
  std::list<TurnedAway> turned_away_;
  std::thread acceptor_;

  std::mutex mutex_;
  std::condition_variable closed_one_;
  std::list<Connection> connections_;
};

}  // namespace tenon::server
