// One host's log.
#pragma once

#include <mutex>
#include <string>
#include <tenon/log.hpp>
#include <unordered_set>

namespace tenon {

class Logger {
 public:
  /// With no callback, notices and worse go to standard error.
  explicit Logger(LogCallback callback = {}) : callback_(std::move(callback)) {}

  void log(LogLevel level, std::string_view message) const noexcept;
  void notice(std::string_view message) const { log(LogLevel::Notice, message); }
  void warning(std::string_view message) const { log(LogLevel::Warning, message); }
  /// Drops a repeat: planning says the same things again for each new shape.
  void warning_once(const std::string& message) const;

 private:
  LogCallback callback_;
  mutable std::recursive_mutex mutex_;  // a callback may call back into Tenon
  mutable std::unordered_set<std::string> said_;
};

}  // namespace tenon
