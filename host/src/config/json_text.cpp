#include "config/json_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"

namespace tenon {
namespace {

using namespace std::string_view_literals;

void append_utf8(std::string& out, char32_t point) {
  if (point < 0x80) {
    out += static_cast<char>(point);
    return;
  }
  const unsigned trailing = 1 + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  out += static_cast<char>((0xFF80U >> trailing) | (point >> (6 * trailing)));
  for (unsigned i = trailing; i-- > 0;) {
    out += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
  }
}

std::optional<std::string> decode_wide(std::string_view bytes, size_t width, bool big_endian) {
  if (bytes.size() % width != 0) return {};
  const auto take_unit = [&] {
    char32_t unit = 0;
    for (size_t i = 0; i < width; ++i) {
      unit = (unit << 8U) | static_cast<unsigned char>(bytes[big_endian ? i : width - 1 - i]);
    }
    bytes.remove_prefix(width);
    return unit;
  };
  std::string out;
  while (!bytes.empty()) {
    char32_t point = take_unit();
    if (point >= 0xD800 && point <= 0xDFFF) {
      const char32_t low = bytes.empty() ? 0 : take_unit();
      if (point > 0xDBFF || low < 0xDC00 || low > 0xDFFF) return {};
      point = 0x10000 + ((point - 0xD800) << 10U) + (low - 0xDC00);
    }
    if (point > 0x10FFFF) return {};
    append_utf8(out, point);
  }
  return out;
}

constexpr std::array kCurlyQuotes = {"\u201C"sv, "\u201D"sv, "\u201E"sv, "\u2018"sv,
                                     "\u2019"sv, "\u00AB"sv, "\u00BB"sv};
constexpr std::array kInvisibleSpaces = {"\u00A0"sv, "\u2009"sv, "\u200B"sv,
                                         "\u202F"sv, "\u3000"sv, "\uFEFF"sv};
constexpr std::string_view kCurlyQuoteFault =
    "curly quotes are not JSON; replace them with straight ones (\")";

bool holds_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

std::string broken_string_fault(std::string_view token) {
  if (token.size() < 2 || token.back() != '"') {
    return std::string(holds_any(token, kCurlyQuotes) ? kCurlyQuoteFault
                                                      : "this string is not closed on its line");
  }
  if (valid_utf8(token) != token) return "this string is not UTF-8; save the file as UTF-8";
  if (std::ranges::any_of(token, [](unsigned char c) { return c < 0x20; })) {
    return "this string holds a tab or another control character; write it as an escape (\\t)";
  }
  return "this string holds a backslash that starts no valid escape; write \\\\ for a backslash, "
         "and / in a path";
}

std::string bare_value_fault(std::string_view word, const std::string& shown) {
  std::string lower(word);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower == "true" || lower == "false" || lower == "null") {
    return formatted("{} is not JSON; write it in lower case, {}", word, lower);
  }
  if (lower == "none" || lower == "nil") {
    return formatted("{} is not JSON; leave the key out, or put text in double quotes", word);
  }
  if (lower == "nan" || lower.ends_with("infinity")) {
    return formatted("{} is not JSON; write a finite number", shown);
  }
  if (std::isdigit(static_cast<unsigned char>(word[0])) != 0 || word.find_first_of("+-.") == 0) {
    return formatted(
        "{} is not a JSON number, such as 4, -0.5 or 1e3; text and versions go in double quotes",
        shown);
  }
  return formatted("expected a value, but found {} with no double quotes around it", shown);
}

}  // namespace

TextPosition PositionCounter::at(size_t offset) {
  for (; offset_ < std::min(offset, text_.size()); ++offset_) {
    const char c = text_[offset_];
    if (c == '\n' || (c == '\r' && !text_.substr(offset_).starts_with("\r\n"))) {
      position_ = {position_.line + 1, 1};
    } else if ((static_cast<unsigned char>(c) & 0xC0U) != 0x80) {
      ++position_.column;
    }
  }
  return position_;
}

std::optional<std::string> decode_text(std::string_view bytes) {
  // JSON starts with an ASCII character, so the zeros give the encoding away even with no mark.
  const auto zero = [&](size_t i) { return i < bytes.size() && bytes[i] == '\0'; };
  std::optional<std::string> text;
  if (zero(0) && zero(1)) {
    text = decode_wide(bytes, 4, true);
  } else if (zero(2) && zero(3)) {
    text = decode_wide(bytes, 4, false);
  } else if (bytes.starts_with("\xFE\xFF") || zero(0)) {
    text = decode_wide(bytes, 2, true);
  } else if (bytes.starts_with("\xFF\xFE") || zero(1)) {
    text = decode_wide(bytes, 2, false);
  } else {
    text = std::string(bytes);
  }
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (text && text->starts_with(kMark)) text->erase(0, kMark.size());
  return text;
}

size_t blank_comments(std::string& text) {
  for (size_t i = 0; i < text.size();) {
    const std::string_view rest = std::string_view(text).substr(i);
    size_t length = rest[0] == '"' ? token_length(rest) : 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find_first_of("\r\n"), rest.size());
      text.replace(i, length, length, ' ');
    } else if (rest.starts_with("/*")) {
      const size_t close = rest.find("*/", 2);
      if (close == std::string_view::npos) return i;
      length = close + 2;
      text.replace(i, length, length, ' ');
    }
    i += length;
  }
  return std::string::npos;
}

size_t token_length(std::string_view text) {
  if (!text.starts_with('"')) {
    return std::clamp<size_t>(text.find_first_of(" \t\r\n,:{}[]\""), 1, text.size());
  }
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '"') return i + 1;
    if (text[i] == '\n' || text[i] == '\r') return i;
    if (text[i] == '\\') ++i;
  }
  return text.size();
}

std::string syntax_fault(std::string_view rest, JsonExpectation expected) {
  constexpr size_t kLongestShown = 40;
  const std::string_view token = rest.substr(0, token_length(rest));
  const bool quoted = token[0] == '"';
  const std::string_view start = token.substr(0, kLongestShown);
  const std::string shown = quoted ? printable(start) : in_quotes(start);
  if (!quoted && holds_any(token, kCurlyQuotes)) return std::string(kCurlyQuoteFault);
  if (!quoted && holds_any(token, kInvisibleSpaces)) {
    return "there is a non-breaking or invisible space here; replace it with a plain space";
  }
  if (token[0] == '\'') return "single quotes are not JSON; use double quotes (\")";
  if (token.starts_with("```")) return "a Markdown code fence is not JSON; remove this line";
  if (token[0] == '#') return "a comment starts with //, not with #";
  const bool punctuation = token.find_first_of(",:{}[]") == 0;
  switch (expected) {
    case JsonExpectation::Key:
      return quoted ? broken_string_fault(token)
                    : formatted("expected a key in double quotes, but found {}", shown);
    case JsonExpectation::Value:
      if (punctuation) return formatted("expected a value, but found {}", shown);
      return quoted ? broken_string_fault(token) : bare_value_fault(token, shown);
    case JsonExpectation::Colon:
      return formatted("expected \":\" after the key, but found {}", shown);
    case JsonExpectation::CommaOrBrace:
      return formatted("expected \",\" or \"}}\" before {}", shown);
    case JsonExpectation::CommaOrBracket:
      return formatted("expected \",\" or \"]\" before {}", shown);
    case JsonExpectation::End:
      break;
  }
  return formatted("expected the end of the file after one JSON object, but found {}", shown);
}

}  // namespace tenon
