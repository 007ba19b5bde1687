// Where warnings go.
#pragma once

#include <functional>
#include <string_view>

namespace tenon {

enum class LogLevel { Debug, Notice, Warning, Error };

/// Called from any thread, one call at a time, for as long as the host or one of its modules lives.
using LogCallback = std::function<void(LogLevel, std::string_view message)>;

}  // namespace tenon
