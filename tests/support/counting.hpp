// Counts the lines of a log, or the events of a trace.
#pragma once

#include <string_view>

namespace tenon::test {

inline size_t count_of(std::string_view part, std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

}  // namespace tenon::test
