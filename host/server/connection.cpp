// Beast reads and writes the messages. The waiting is plain poll(), since Asio's would triple the
// time that this takes to compile.
#include "server/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <boost/beast/http/string_body.hpp>
#include <climits>

#include "base/error.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using std::chrono::milliseconds;

constexpr size_t kLongestHead = 16 << 10;
constexpr size_t kReadSize = 64 << 10;
/// Each of these that crosses earns a message one more second.
constexpr size_t kSlowestBytesPerSecond = 64 << 10;

/// Ends a connection with nothing more to say.
struct ConnectionEnded : std::exception {};

/// A body takes memory as it arrives, whatever length it claims.
struct GrowingBody {
  using value_type = std::string;

  struct reader {
    template <class Header>
    reader(Header& /*header*/, std::string& target) : body(target) {}

    void init(const boost::optional<uint64_t>& length, beast::error_code& /*fault*/) {
      constexpr uint64_t kTrustedLength = 1 << 20;
      body.reserve(std::min(length.value_or(0), kTrustedLength));
    }
    size_t put(const boost::asio::const_buffer& part, beast::error_code& /*fault*/) {
      body.append(static_cast<const char*>(part.data()), part.size());
      return part.size();
    }
    void finish(beast::error_code& /*fault*/) {}

    std::string& body;
  };
};

using Parser = http::request_parser<GrowingBody>;

/// False if the deadline or the stop event came first.
bool wait_for(int socket, short events, Clock::time_point deadline, int stop_event = -1) {
  std::array<pollfd, 2> watched = {{{socket, events, 0}, {stop_event, POLLIN, 0}}};
  int ready = -1;
  do {
    const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    ready = poll(watched.data(), watched.size(), std::clamp<int64_t>(left, 0, INT_MAX));
  } while (ready < 0 && errno == EINTR);
  return watched[0].revents != 0;
}

/// A transfer may pause for `limit`, and must also keep up the slowest rate.
class Pace {
 public:
  explicit Pace(milliseconds limit) : limit_(limit) {}

  void add(size_t bytes) { bytes_ += bytes; }
  Clock::time_point deadline() const {
    const auto earned = std::chrono::seconds(bytes_ / kSlowestBytesPerSecond);
    return std::min(began_ + earned, Clock::now()) + limit_;
  }

 private:
  milliseconds limit_;
  Clock::time_point began_ = Clock::now();
  size_t bytes_ = 0;
};

struct Framing {
  unsigned version = 11;
  bool keep_alive = false;
  bool head_only = false;
};

/// The bytes that were sent, which may be none.
size_t send_parts(int socket, std::span<iovec> parts, Pace& pace) {
  msghdr message = {};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
  if (sent < 0 && (errno != EAGAIN || !wait_for(socket, POLLOUT, pace.deadline()))) {
    throw ConnectionEnded();
  }
  pace.add(std::max<ssize_t>(sent, 0));
  return std::max<ssize_t>(sent, 0);
}

void send_response(int socket, HttpResponse response, const Framing& framing, milliseconds limit) {
  http::response<http::string_body> message;
  message.version(framing.version);
  message.result(response.status);
  if (response.status != 100) {
    message.set(http::field::content_type, response.content_type);
    message.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) message.set(name, value);
    message.content_length(response.body.size());
    message.keep_alive(framing.keep_alive);
  }
  if (!framing.head_only) message.body() = std::move(response.body);
  Pace pace(limit);
  beast::error_code fault;
  for (http::response_serializer<http::string_body> serializer(message); !serializer.is_done();) {
    serializer.next(fault, [&](beast::error_code& /*fault*/, const auto& buffers) {
      std::vector<iovec> parts;
      for (const boost::asio::const_buffer part : buffers) {
        parts.push_back({const_cast<void*>(part.data()), part.size()});
      }
      serializer.consume(send_parts(socket, parts, pace));
    });
  }
}

/// One request and its response.
class Exchange {
 public:
  Exchange(Connection& connection, beast::flat_buffer& input)
      : connection_(connection),
        input_(input),
        settings_(connection.service.settings()),
        pace_(milliseconds(settings_.read_timeout_ms)) {
    parser_.header_limit(kLongestHead);
    parser_.body_limit(static_cast<uint64_t>(settings_.max_body_mb) << 20U);
    request_.began = Clock::now();
    request_.client_left = [socket = connection.socket] { return wait_for(socket, POLLRDHUP, {}); };
    connection.busy_since = request_.began;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    connection_.buffered -= counted_;
    connection_.busy_since = Clock::time_point::max();
  }

  /// Whether the connection can take another.
  bool run() {
    HttpService& service = connection_.service;
    HttpResponse response;
    try {
      read_request();
      response = service.answer(request_);
      framing_.keep_alive = parser_.keep_alive() && !service.is_draining();
    } catch (const HttpError& error) {
      response = service.refuse(request_, error);
    }
    send(std::move(response));
    return framing_.keep_alive;
  }

 private:
  void send(HttpResponse response) {
    send_response(connection_.socket, std::move(response), framing_,
                  milliseconds(settings_.read_timeout_ms));
  }

  void receive() {
    if (input_.size() > kReadSize) throw HttpError(400, "a chunk's head or trailer is too long");
    while (true) {
      const auto room = input_.prepare(kReadSize);
      const ssize_t got = recv(connection_.socket, room.data(), room.size(), 0);
      const bool must_wait = got < 0 && errno == EAGAIN;
      if (got > 0) {
        input_.commit(got);
        return pace_.add(got);
      }
      if (!must_wait && !parser_.got_some()) throw ConnectionEnded();
      if (!must_wait)
        throw HttpError(400, "the connection ended before the whole request had come");
      if (!wait_for(connection_.socket, POLLIN, pace_.deadline())) {
        throw HttpError(408, formatted("the request came too slowly (read_timeout_ms is {})",
                                       settings_.read_timeout_ms));
      }
    }
  }

  void parse_some() {
    // A client may send a line end after a body.
    while (!parser_.got_some() && input_.size() > 0 &&
           std::string_view("\r\n").find(*static_cast<const char*>(input_.data().data())) < 2) {
      input_.consume(1);
    }
    beast::error_code fault = http::error::need_more;
    if (input_.size() > 0) input_.consume(parser_.put(input_.data(), fault));
    if (fault == http::error::need_more) return receive();
    if (!fault) return;
    note_head();
    if (fault == http::error::body_limit) {
      throw HttpError(413,
                      formatted("the body is over {} MiB (max_body_mb)", settings_.max_body_mb));
    }
    if (fault == http::error::header_limit) {
      throw HttpError(431, formatted("the headers are over {} KiB", kLongestHead >> 10U));
    }
    throw HttpError(400, "the request is not valid HTTP: " + fault.message());
  }

  void note_head() {
    const auto& head = parser_.get();
    if (head.target().empty()) return;
    framing_.version = head.version();
    framing_.head_only = head.method() == http::verb::head;
    request_.method = framing_.head_only ? "GET" : std::string(head.method_string());
    request_.target = std::string(head.target());
  }

  void read_request() {
    while (!parser_.is_header_done()) parse_some();
    note_head();
    auto& message = parser_.get();
    if (const auto length = message.find(kJsonLengthHeader); length != message.end()) {
      request_.json_length = std::string(length->value());
    }
    const auto require_plain = [&](http::field field, std::string_view plain, int status) {
      const auto value = message[field];
      if (value.empty() || beast::iequals(value, plain)) return;
      throw HttpError(status, formatted("{} {} is not supported", std::string(to_string(field)),
                                        quoted_start(value)));
    };
    require_plain(http::field::content_encoding, "identity", 415);
    require_plain(http::field::transfer_encoding, "chunked", 501);
    if (beast::iequals(message[http::field::expect], "100-continue")) send({100});
    parser_.eager(true);
    while (!parser_.is_done()) {
      parse_some();
      count_body(std::ssize(message.body()));
    }
    request_.body = std::move(message.body());
  }

  void count_body(int64_t size) {
    const int64_t total = connection_.buffered += size - std::exchange(counted_, size);
    if (total <= std::max(settings_.max_buffered_mb, settings_.max_body_mb) << 20U) return;
    throw HttpError(503, "the server holds too many bytes of requests (max_buffered_mb)");
  }

  Connection& connection_;
  beast::flat_buffer& input_;
  ServerSettings settings_;
  Pace pace_;
  Parser parser_;
  HttpRequest request_;
  Framing framing_;
  int64_t counted_ = 0;
};

}  // namespace

bool discard_input(int socket) {
  std::array<char, kReadSize> dropped;
  const ssize_t got = recv(socket, dropped.data(), dropped.size(), 0);
  return got > 0 || (got < 0 && errno == EAGAIN);
}

void send_at_once(int socket, HttpResponse response) {
  static_cast<void>(attempt([&] { send_response(socket, std::move(response), {}, {}); }));
  shutdown(socket, SHUT_WR);
}

void serve_connection(Connection& connection) {
  const auto wait_for_input = [&](Clock::time_point deadline) {
    return wait_for(connection.socket, POLLIN, deadline, connection.stop_event);
  };
  // Whatever goes wrong ends this connection alone.
  static_cast<void>(attempt([&] {
    beast::flat_buffer input;
    do {
      const milliseconds idle(connection.service.settings().idle_timeout_ms);
      if (input.size() == 0 && !wait_for_input(Clock::now() + idle)) return;
    } while (Exchange(connection, input).run());
    // Closing with unread input would reset the connection, and the client could lose the answer.
    shutdown(connection.socket, SHUT_WR);
    const auto deadline = Clock::now() + std::chrono::seconds(2);
    while (Clock::now() < deadline && wait_for_input(deadline) &&
           discard_input(connection.socket)) {
    }
  }));
}

}  // namespace tenon::server
