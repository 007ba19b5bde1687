// The server's log, on standard error: a line for each event, as text or as JSON.
#pragma once

#include <atomic>
#include <string>
#include <tenon/log.hpp>
#include <variant>
#include <vector>

namespace tenon::server {

/// Safe to use from any thread.
class Log {
 public:
  /// Only JSON lines have these, so the message must stand without them.
  using Fields = std::vector<std::pair<std::string_view, std::variant<std::string, double>>>;

  explicit Log(bool always_json) : always_json_(always_json) {}

  bool is_json() const { return always_json_ || json_; }
  void set_json(bool json) { json_ = json; }
  /// `message` is printable, but for line ends. Debug lines are dropped.
  void write(LogLevel level, std::string_view message, const Fields& fields = {}) const;

 private:
  bool always_json_;
  std::atomic<bool> json_ = false;
};

}  // namespace tenon::server
