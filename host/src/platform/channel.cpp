#include "platform/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "base/error.hpp"

namespace tenon {
namespace {

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * Channel::kMaxFiles)> bytes = {};
};

Error connection_lost() { return {ErrorCode::BackendLost, "the connection was closed"}; }

/// False at the deadline.
bool poll_until(std::span<pollfd> watched, Deadline deadline) {
  while (true) {
    int64_t left = -1;
    if (deadline != kNoDeadline) {
      const auto span = deadline - std::chrono::steady_clock::now();
      left = std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(span).count(), 0,
                                 INT_MAX);
    }
    if (poll(watched.data(), watched.size(), static_cast<int>(left)) > 0) return true;
    if (left == 0) return false;
  }
}

void take_descriptors(msghdr& header, std::vector<FileDescriptor>& files) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
      files.emplace_back(fd);
    }
  }
}

}  // namespace

Deadline deadline_after(int64_t milliseconds) {
  constexpr int64_t kTenYears = int64_t{10} * 365 * 24 * 3600 * 1000;
  if (milliseconds <= 0 || milliseconds > kTenYears) return kNoDeadline;
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
}

Status Channel::wait(short event, Deadline deadline) const {
  std::array<pollfd, 2> watched = {{{socket_.get(), event, 0}, {lifeline_, POLLIN, 0}}};
  if (!poll_until(watched, deadline)) return Error{ErrorCode::TimedOut, "no answer in time"};
  if (watched[0].revents == 0) return connection_lost();
  return {};
}

bool Channel::wait_for_message(Deadline deadline) const {
  std::array<pollfd, 2> watched = {{{socket_.get(), POLLIN, 0}, {lifeline_, POLLIN, 0}}};
  return poll_until(watched, deadline);
}

Status Channel::send(std::string_view bytes, std::span<const int> files, Deadline deadline) const {
  if (files.size() > kMaxFiles) return Error{ErrorCode::Failed, "too many files in one message"};
  uint64_t size = bytes.size();
  std::array<iovec, 2> parts = {
      {{&size, sizeof(size)}, {const_cast<char*>(bytes.data()), bytes.size()}}};
  msghdr header = {};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  ControlBuffer control;
  if (!files.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(files.size_bytes());
    cmsghdr* part = CMSG_FIRSTHDR(&header);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(files.size_bytes());
    std::memcpy(CMSG_DATA(part), files.data(), files.size_bytes());
  }
  while (parts[0].iov_len + parts[1].iov_len > 0) {
    const ssize_t sent = sendmsg(socket_.get(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) {
      if (errno != EAGAIN && errno != EINTR) return connection_lost();
      if (Status ready = wait(POLLOUT, deadline); !ready) return ready;
      continue;
    }
    header.msg_control = nullptr;
    header.msg_controllen = 0;
    auto left = static_cast<size_t>(sent);
    for (iovec& part : parts) {
      const size_t done = std::min(left, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + done, part.iov_len - done};
      left -= done;
    }
  }
  return {};
}

Status Channel::read(void* data, size_t size, Message& message, Deadline deadline) const {
  iovec rest = {data, size};
  while (rest.iov_len > 0) {
    ControlBuffer control;
    msghdr header = {};
    header.msg_iov = &rest;
    header.msg_iovlen = 1;
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    const ssize_t got = recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
      if (Status ready = wait(POLLIN, deadline); !ready) return ready;
      continue;
    }
    if (got <= 0) return connection_lost();
    take_descriptors(header, message.files);
    if (message.files.size() > kMaxFiles) {
      return Error{ErrorCode::Failed, "too many files in one message"};
    }
    rest = {static_cast<char*>(rest.iov_base) + got, rest.iov_len - static_cast<size_t>(got)};
  }
  return {};
}

Status Channel::receive(Message& message, size_t limit, Deadline deadline) const {
  message.files.clear();
  uint64_t size = 0;
  if (Status header = read(&size, sizeof(size), message, deadline); !header) return header;
  if (size > limit) return make_error(ErrorCode::Failed, "a message claims {} bytes", size);
  message.bytes.resize(size);
  return read(message.bytes.data(), size, message, deadline);
}

std::pair<FileDescriptor, FileDescriptor> socket_pair() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Exception(system_failure("a socket", "open"));
  }
  return std::pair{FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

bool wait_readable(int fd, Deadline deadline) {
  pollfd watched = {fd, POLLIN, 0};
  return poll_until({&watched, 1}, deadline);
}

}  // namespace tenon
