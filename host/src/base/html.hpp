// Text in a page.
#pragma once

#include "base/text.hpp"

namespace tenon {

/// Safe between tags and in a quoted attribute.
inline std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_special ? formatted("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

}  // namespace tenon
