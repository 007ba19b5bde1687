// Puts text that may be anyone's into JSON and into messages.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace tenon::server {

/// With its quotes. What is not UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);
/// in_quotes(), of no more than the start of a long text.
std::string quoted_start(std::string_view text);
/// "2026-01-31T12:00:00.250Z".
std::string time_text(std::chrono::system_clock::time_point time);

}  // namespace tenon::server
