// Requests and responses, as the routes see them. Only connection.cpp sees the HTTP library.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <tenon/deployment.hpp>

namespace tenon::server {

using Clock = std::chrono::steady_clock;

/// Gives the length of the JSON in a body that goes on with tensors' bytes.
inline constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";

struct HttpRequest {
  /// HEAD comes as GET.
  std::string method;
  std::string target;
  std::string body = {};
  std::optional<std::string> json_length = {};
  /// When its first byte came.
  Clock::time_point began = {};
  std::function<bool()> client_left = {};
};

struct HttpResponse {
  int status = 200;
  std::string body = {};
  const char* content_type = "application/json";
  std::vector<std::pair<const char*, std::string>> headers = {};
};

/// Thrown to answer with an error.
struct HttpError : std::runtime_error {
  HttpError(int code, const std::string& message) : std::runtime_error(message), status(code) {}

  int status;
};

/// Called from every connection's thread.
class HttpService {
 public:
  virtual ServerSettings settings() const = 0;
  virtual HttpResponse answer(HttpRequest& request) = 0;
  /// For a request that could not be read whole. `request` has what is known of it.
  virtual HttpResponse refuse(const HttpRequest& request, const HttpError& error) = 0;
  /// If so, no connection is kept open.
  virtual bool is_draining() const = 0;

 protected:
  ~HttpService() = default;
};

}  // namespace tenon::server
