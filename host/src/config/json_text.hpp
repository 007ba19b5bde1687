// The text of a JSON file, however it was saved, and what is wrong with it in plain words.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Both count from 1, and columns count characters.
struct TextPosition {
  int line = 1;
  int column = 1;

  auto operator<=>(const TextPosition&) const = default;
};

/// Turns byte offsets, which must not decrease, into positions.
class PositionCounter {
 public:
  explicit PositionCounter(std::string_view text) : text_(text) {}
  TextPosition at(size_t offset);

 private:
  std::string_view text_;
  size_t offset_ = 0;
  TextPosition position_;
};

/// UTF-8 with no byte order mark, from UTF-8, UTF-16 or UTF-32. Empty if the last two are damaged.
std::optional<std::string> decode_text(std::string_view bytes);

/// Overwrites comments with spaces. Returns the offset of one that is never closed, or npos.
size_t blank_comments(std::string& text);

/// The length of the quoted string, or of the run up to a delimiter, that `text` starts with.
size_t token_length(std::string_view text);

enum class JsonExpectation { Key, Colon, Value, CommaOrBrace, CommaOrBracket, End };

/// Why `rest`, which is not empty, does not start with what was expected.
std::string syntax_fault(std::string_view rest, JsonExpectation expected);

}  // namespace tenon
