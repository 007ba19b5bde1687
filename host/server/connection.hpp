// Reads and answers the requests of one client.
#pragma once

#include <atomic>

#include "server/http.hpp"

namespace tenon::server {

struct Connection {
  Connection(int client, int stop, HttpService& routes, std::atomic<int64_t>& bytes)
      : socket(client), stop_event(stop), service(routes), buffered(bytes) {}

  /// Non-blocking, and closed by whoever opened it.
  int socket;
  /// Becomes readable when the server stops.
  int stop_event;
  HttpService& service;
  /// The bytes of all the bodies that the server holds.
  std::atomic<int64_t>& buffered;
  /// When the request in hand began; max() between requests.
  std::atomic<Clock::time_point> busy_since = Clock::time_point::max();
};

/// Returns when the connection should be closed.
void serve_connection(Connection& connection);

/// Writes a last response if the socket can take it now, and reads nothing.
void send_at_once(int socket, HttpResponse response);
/// Reads and drops what has come. False once the client has closed its side.
bool discard_input(int socket);

}  // namespace tenon::server
