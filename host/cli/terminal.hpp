// Results on standard output, and progress on standard error.
#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <string>
#include <tenon/log.hpp>
#include <vector>

namespace tenon::cli {

void print_line(std::string_view text = {});
/// Indented. Strings need not be valid UTF-8, and control characters in them come out escaped.
std::string json_text(const boost::json::value& value);
void print_result_json(const boost::json::value& result);

enum class Colour { Bold, Faint, Green, Yellow, Red };

/// `text` as it is, unless standard output is a terminal and NO_COLOR is unset.
std::string coloured(Colour colour, std::string_view text);

/// Rows of printable cells, which may be coloured(), in aligned columns.
void print_columns(const std::vector<std::vector<std::string>>& rows, std::string_view indent = {});

/// One line on standard error, rewritten as work goes on. It shows only on a terminal, and only
/// once the work has taken a moment. Printing a line or logging clears it.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// `total` is 0 if it is not known.
  void show(size_t done, size_t total, std::string_view what);

 private:
  std::chrono::steady_clock::time_point next_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
};

/// Logs to standard error as a host does by default, clear of any progress line.
LogCallback terminal_log();

}  // namespace tenon::cli
