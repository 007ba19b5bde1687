#include "server/log.hpp"

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "server/text.hpp"

namespace tenon::server {

void Log::write(LogLevel level, std::string_view message, const Fields& fields) const {
  constexpr std::string_view kLevels[] = {"debug", "notice", "warning", "error"};
  if (level == LogLevel::Debug) return;
  const std::string_view name = kLevels[static_cast<size_t>(level)];
  std::string line;
  if (is_json()) {
    line = formatted(R"({{"time":"{}","level":"{}","message":{})",
                     time_text(std::chrono::system_clock::now()), name, json_string(message));
    for (const auto& [key, value] : fields) {
      const auto* text = std::get_if<std::string>(&value);
      line += formatted(R"(,"{}":{})", key,
                        text ? json_string(*text) : formatted("{}", std::get<double>(value)));
    }
    line += "}\n";
  } else {
    line = formatted("tenon: {}: {}\n", name, message);
    std::replace(line.begin(), line.end() - 1, '\n', ';');
  }
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace tenon::server
