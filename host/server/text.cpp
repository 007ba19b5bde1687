#include "server/text.hpp"

#include <boost/json/serialize.hpp>
#include <ctime>

#include "base/text.hpp"

namespace tenon::server {

std::string json_string(std::string_view text) {
  return boost::json::serialize(boost::json::string_view(valid_utf8(text)));
}

std::string quoted_start(std::string_view text) {
  constexpr size_t kLongest = 200;
  return in_quotes(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

std::string time_text(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts = {};
  gmtime_r(&seconds, &parts);
  return formatted("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", parts.tm_year + 1900,
                   parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                   time.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

}  // namespace tenon::server
