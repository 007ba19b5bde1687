#include "base/logger.hpp"

#include <array>
#include <cstdio>

namespace tenon {

void Logger::log(LogLevel level, std::string_view message) const noexcept {
  if (!callback_) {
    constexpr std::array kNames = {"debug", "notice", "warning", "error"};
    if (level == LogLevel::Debug) return;
    std::fprintf(stderr, "tenon: %s: %.*s\n", kNames[static_cast<size_t>(level)],
                 static_cast<int>(message.size()), message.data());
    return;
  }
  try {
    const std::lock_guard lock(mutex_);
    callback_(level, message);
  } catch (...) {  // the caller may be a plugin, and no exception crosses the ABI
    std::fputs("tenon: warning: the log callback threw an exception\n", stderr);
  }
}

void Logger::warning_once(const std::string& message) const {
  constexpr size_t kRemembered = 1024;
  {
    const std::lock_guard lock(mutex_);
    if (said_.size() >= kRemembered) said_.clear();
    if (!said_.insert(message).second) return;
  }
  warning(message);
}

}  // namespace tenon
