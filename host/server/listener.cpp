#include "server/listener.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"

namespace tenon::server {
namespace {

void switch_on(const FileDescriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

FileDescriptor listen_on(const std::string& host, uint16_t port) {
  const std::string place = formatted("cannot listen on {}:{}", printable(host), port);
  addrinfo wanted = {};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int fault = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    raise(ErrorCode::InvalidConfig, "{}: {}", place, gai_strerror(fault));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // Of a name's addresses, such as those of localhost, every client can reach the IPv4 one.
  const addrinfo* chosen = found;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (each->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = each;
  }
  FileDescriptor listening(
      socket(chosen->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (listening) switch_on(listening, SOL_SOCKET, SO_REUSEADDR);
  if (!listening || bind(listening.get(), chosen->ai_addr, chosen->ai_addrlen) != 0 ||
      listen(listening.get(), SOMAXCONN) != 0) {
    raise(ErrorCode::Failed, "{}: {}", place, std::strerror(errno));
  }
  return listening;
}

std::string url_of(const FileDescriptor& socket) {
  sockaddr_storage address = {};
  socklen_t size = sizeof(address);
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
              port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return address.ss_family == AF_INET6 ? formatted("http://[{}]:{}", host.data(), port.data())
                                       : formatted("http://{}:{}", host.data(), port.data());
}

}  // namespace

Listener::Listener(const std::string& host, uint16_t port)
    : socket_(listen_on(host, port)), stop_event_(eventfd(0, EFD_CLOEXEC)), url_(url_of(socket_)) {}

void Listener::start(HttpService& service) {
  acceptor_ = std::thread([this, &service] { accept_all(service); });
}

void Listener::accept_all(HttpService& service) {
  constexpr int kTidyMs = 50;
  std::array<pollfd, 2> watched = {{{socket_.get(), POLLIN, 0}, {stop_event_.get(), POLLIN, 0}}};
  while (watched[1].revents == 0) {
    poll(watched.data(), watched.size(), turned_away_.empty() ? -1 : kTidyMs);
    turned_away_.remove_if([](const TurnedAway& each) {
      return !discard_input(each.socket.get()) || Clock::now() > each.until;
    });
    FileDescriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (client) {
      static_cast<void>(attempt([&] { admit(std::move(client), service); }));
    } else if (errno != EAGAIN) {  // such as no descriptor left
      std::this_thread::sleep_for(std::chrono::milliseconds(kTidyMs));
    }
  }
}

void Listener::admit(FileDescriptor socket, HttpService& service) {
  const int64_t limit = service.settings().max_connections;
  std::unique_lock lock(mutex_);
  if (std::ssize(connections_) >= limit) {
    lock.unlock();
    return turn_away(std::move(socket), service,
                     formatted("the server has {} connections (max_connections)", limit));
  }
  switch_on(socket, IPPROTO_TCP, TCP_NODELAY);
  const auto owner = std::make_shared<FileDescriptor>(std::move(socket));
  const auto connection =
      connections_.emplace(connections_.end(), owner->get(), stop_event_.get(), service, buffered_);
  try {
    std::thread([this, connection, owner] {
      serve_connection(*connection);
      const std::lock_guard ending(mutex_);
      connections_.erase(connection);
      closed_one_.notify_all();
    }).detach();
  } catch (const std::exception&) {
    connections_.erase(connection);
    lock.unlock();
    turn_away(std::move(*owner), service, "the server cannot make another thread");
  }
}

void Listener::turn_away(FileDescriptor socket, HttpService& service, const std::string& why) {
  constexpr size_t kMostKept = 128;
  send_at_once(socket.get(), service.refuse({}, HttpError(503, why)));
  turned_away_.push_back({std::move(socket), Clock::now() + std::chrono::seconds(1)});
  if (turned_away_.size() > kMostKept) turned_away_.pop_front();
}

bool Listener::wait_for_requests_before(Clock::time_point time, Clock::time_point deadline) {
  const auto is_owed = [&](const Connection& each) { return each.busy_since.load() < time; };
  std::unique_lock lock(mutex_);
  while (std::ranges::any_of(connections_, is_owed)) {
    if (Clock::now() > deadline) return false;
    closed_one_.wait_for(lock, std::chrono::milliseconds(5));
  }
  return true;
}

bool Listener::stop(Clock::time_point deadline) {
  eventfd_write(stop_event_.get(), 1);
  if (acceptor_.joinable()) acceptor_.join();
  socket_ = FileDescriptor();
  std::unique_lock lock(mutex_);
  return closed_one_.wait_until(lock, deadline, [&] { return connections_.empty(); });
}

}  // namespace tenon::server
