#include "terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/logger.hpp"
#include "base/text.hpp"

namespace tenon::cli {
namespace {

bool is_capable_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return isatty(descriptor) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

std::atomic<bool> progress_is_shown = false;

void clear_progress() {
  if (progress_is_shown.exchange(false)) std::fputs("\r\x1b[K", stderr);
}

// Counts characters, and skips colour sequences.
size_t width_of(std::string_view text) {
  size_t width = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\x1b') {
      i = std::min(text.find('m', i), text.size());
    } else if ((static_cast<unsigned char>(text[i]) & 0xC0U) != 0x80) {
      ++width;
    }
  }
  return width;
}

// JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
std::string json_string_text(std::string_view text) {
  const std::string quoted = boost::json::serialize(boost::json::string_view(valid_utf8(text)));
  std::string safe;
  for (size_t i = 0; i < quoted.size(); ++i) {
    const auto byte = static_cast<unsigned char>(quoted[i]);
    if (byte == 0xC2 && static_cast<unsigned char>(quoted[i + 1]) < 0xA0) {
      safe += formatted("\\u{:04x}", static_cast<unsigned char>(quoted[++i]));
    } else {
      safe += byte == 0x7F ? std::string_view("\\u007f") : std::string_view(&quoted[i], 1);
    }
  }
  return safe;
}

std::string indented_json(const boost::json::value& value, const std::string& margin) {
  if (value.is_string()) return json_string_text(value.get_string());
  if (value.is_double()) {
    return std::isfinite(value.get_double()) ? formatted("{}", value.get_double()) : "null";
  }
  if (value.is_primitive()) return boost::json::serialize(value);
  const std::string inner = margin + "  ";
  std::vector<std::string> items;
  bool is_flat = value.is_array();
  if (value.is_array()) {
    for (const boost::json::value& item : value.get_array()) {
      items.push_back(indented_json(item, inner));
      is_flat = is_flat && item.is_primitive();
    }
  } else {
    for (const auto& item : value.get_object()) {
      items.push_back(json_string_text(item.key()) + ": " + indented_json(item.value(), inner));
    }
  }
  const std::string_view ends = value.is_array() ? "[]" : "{}";
  if (is_flat || items.empty()) return ends[0] + join(items) + ends[1];
  return formatted("{}\n{}{}\n{}{}", ends[0], inner, join(items, ",\n" + inner), margin, ends[1]);
}

}  // namespace

void print_line(std::string_view text) {
  clear_progress();
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
  std::fputc('\n', stdout);
}

std::string json_text(const boost::json::value& value) { return indented_json(value, ""); }

void print_result_json(const boost::json::value& result) { print_line(json_text(result)); }

std::string coloured(Colour colour, std::string_view text) {
  static const bool enabled = [] {
    const char* no_colour = std::getenv("NO_COLOR");
    return is_capable_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
  }();
  static constexpr int kCodes[] = {1, 2, 32, 33, 31};
  if (!enabled) return std::string(text);
  return formatted("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(colour)], text);
}

void print_columns(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  constexpr size_t kWidest = 72;  // one very long name must not push every row aside
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(width_of(row[i]), kWidest));
    }
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - std::min(widths[i], width_of(row[i])) + 2, ' ');
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

Progress::~Progress() { clear_progress(); }

void Progress::show(size_t done, size_t total, std::string_view what) {
  static const bool enabled = is_capable_terminal(STDERR_FILENO);
  const auto now = std::chrono::steady_clock::now();
  if (!enabled || now < next_) return;
  next_ = now + std::chrono::milliseconds(80);
  const std::string count = total == 0 ? std::to_string(done) : formatted("{}/{}", done, total);
  // Wrapping is switched off for the line, so that a return always reaches its start.
  std::fputs(formatted("\r\x1b[K\x1b[?7l[{}] {}\x1b[?7h", count, printable(what)).c_str(), stderr);
  progress_is_shown = true;
}

LogCallback terminal_log() {
  return [](LogLevel level, std::string_view message) {
    if (level != LogLevel::Debug) clear_progress();
    Logger().log(level, message);
  };
}

}  // namespace tenon::cli
