// Messages, and descriptors with them, between two processes.
#pragma once

#include <chrono>
#include <vector>

#include "platform/files.hpp"

namespace tenon {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

/// No deadline for 0.
Deadline deadline_after(int64_t milliseconds);

struct Message {
  std::string bytes;
  std::vector<FileDescriptor> files;
};

/// One end of a connection, for one thread at a time. A call fails with TimedOut at its deadline,
/// and with BackendLost once the other end is gone; the channel is then of no more use.
class Channel {
 public:
  static constexpr size_t kMaxFiles = 16;

  /// `lifeline`, which is borrowed, becomes readable when the other process has ended.
  explicit Channel(FileDescriptor socket = FileDescriptor(), int lifeline = -1)
      : socket_(std::move(socket)), lifeline_(lifeline) {}

  Status send(std::string_view bytes, std::span<const int> files = {},
              Deadline deadline = kNoDeadline) const;
  /// Reuses the memory of `message`. One longer than `limit` is a failure.
  Status receive(Message& message, size_t limit, Deadline deadline = kNoDeadline) const;
  /// Whether there is something for receive() to find by the deadline, if only the end.
  bool wait_for_message(Deadline deadline) const;

 private:
  Status wait(short event, Deadline deadline) const;
  Status read(void* data, size_t size, Message& message, Deadline deadline) const;

  FileDescriptor socket_;
  int lifeline_;
};

/// The two ends of a new connection.
std::pair<FileDescriptor, FileDescriptor> socket_pair();

/// Whether `fd` became readable, or was hung up, by the deadline.
bool wait_readable(int fd, Deadline deadline);

}  // namespace tenon
