// Operators on UTF-8 text. None depends on the process's locale.
#include <re2/re2.h>
#include <utf8proc.h>

#include <memory>
#include <optional>
#include <unordered_set>

#include "core/operators.hpp"
#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

using Tokens = std::vector<std::string_view>;

struct Character {
  utf8proc_int32_t code = 0;
  size_t bytes = 0;
};

Character character_at(std::string_view text, size_t at) {
  Character character;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data()) + at;
  const utf8proc_ssize_t length =
      utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size() - at), &character.code);
  if (length <= 0) reject(quoted_excerpt(text) + " is not valid UTF-8");
  character.bytes = static_cast<size_t>(length);
  return character;
}

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (size_t at = 0; at < text.size(); at += character_at(text, at).bytes) ++count;
  return count;
}

using CaseChange = utf8proc_int32_t (*)(utf8proc_int32_t);

// utf8proc gives a sharp s its rare capital, which Unicode's own simple mapping does not.
utf8proc_int32_t upper_case_of(utf8proc_int32_t code) {
  constexpr utf8proc_int32_t kSharpS = 0xDF;
  return code == kSharpS ? code : utf8proc_toupper(code);
}

void append_in_case(std::string& result, std::string_view text, CaseChange change) {
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    std::array<utf8proc_uint8_t, 4> bytes;
    const utf8proc_ssize_t length = utf8proc_encode_char(change(character.code), bytes.data());
    result.append(bytes.begin(), bytes.begin() + length);
    at += character.bytes;
  }
}

/// RE2 takes time in proportion to the text, and refuses a pattern that needs more than 8 MiB.
std::shared_ptr<const RE2> compile_pattern(std::string_view pattern, bool longest) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(longest);
  auto compiled =
      std::make_shared<const RE2>(re2::StringPiece(pattern.data(), pattern.size()), options);
  if (!compiled->ok()) {
    reject("its pattern " + quoted_excerpt(pattern) +
           " is refused: " + compiled->error().substr(0, 100));
  }
  return compiled;
}

re2::StringPiece piece_of(std::string_view text) {
  return {text.empty() ? "" : text.data(), text.size()};
}

std::shared_ptr<const void> prepare_full_match(const Node& node) {
  return compile_pattern(node.get_string("pattern"), false);
}

void match_in_full(Call& call) {
  const auto& pattern = call.prepared<RE2>();
  const TenonString* texts = read_strings(call, 0);
  bool* matches = call.write<bool>();
  for (int64_t i = 0, count = size_of(call.out()); i < count; ++i) {
    matches[i] = RE2::FullMatch(piece_of(text_of(texts[i])), pattern);
  }
}

void concatenate_strings(Call& call) {
  StringMaker made;
  for_each_string_pair(call, [&](int64_t, std::string_view first, std::string_view second) {
    made.characters().append(first).append(second);
    made.end_string();
  });
  made.write(call, write_strings(call));
}

/// The tokens of each of the first input's strings, end to end.
struct TokenRows {
  TokenRows(const Call& call, FunctionRef<void(std::string_view, Tokens&)> split) {
    const TenonString* texts = read_strings(call, 0);
    counts.resize(size_of(call.in(0)));
    for (size_t i = 0; i < counts.size(); ++i) {
      const size_t before = tokens.size();
      split(text_of(texts[i]), tokens);
      counts[i] = static_cast<int64_t>(tokens.size() - before);
      longest = std::max(longest, counts[i]);
    }
  }

  /// As the first output, which has a further axis.
  void write(Call& call, int64_t width, std::string_view padding) const {
    Dims shape = call.in(0).shape();
    shape.push_back(width);
    auto* row = reinterpret_cast<TenonString*>(call.allocate(0, shape));
    auto next = tokens.begin();
    for (size_t i = 0; width > 0 && i < counts.size(); next += counts[i++], row += width) {
      std::fill(std::transform(next, next + counts[i], row, element_of), row + width,
                element_of(padding));
    }
  }

  Tokens tokens;
  std::vector<int64_t> counts;
  int64_t longest = 0;
};

void split_at_spaces(std::string_view text, int64_t cuts, Tokens& tokens) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  for (size_t at = text.find_first_not_of(kSpaces); at != std::string_view::npos; --cuts) {
    const size_t end =
        cuts == 0 ? text.find_last_not_of(kSpaces) + 1 : text.find_first_of(kSpaces, at);
    tokens.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(kSpaces, end);
  }
}

void split_at_delimiter(std::string_view text, std::string_view delimiter, int64_t cuts,
                        Tokens& tokens) {
  for (size_t end = text.find(delimiter); cuts != 0 && end != std::string_view::npos; --cuts) {
    tokens.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
    end = text.find(delimiter);
  }
  tokens.push_back(text);
}

void split_strings(Call& call) {
  const std::string_view delimiter = call.text("delimiter");
  const int64_t cuts = std::max<int64_t>(call.integer("maxsplit", -1), -1);
  const TokenRows rows(call, [&](std::string_view text, Tokens& tokens) {
    if (text.empty()) return;
    if (delimiter.empty()) return split_at_spaces(text, cuts, tokens);
    split_at_delimiter(text, delimiter, cuts, tokens);
  });
  rows.write(call, rows.longest, "");
  std::copy(rows.counts.begin(), rows.counts.end(), call.write<int64_t>(1));
}

class StopWords {
 public:
  explicit StopWords(const Node& node) : ignores_case_(node.get_int("is_case_sensitive") == 0) {
    for (const std::string_view word : node.get_strings("stopwords")) words_.insert(key_of(word));
  }

  bool holds(std::string_view word) const {
    return !words_.empty() && words_.count(key_of(word)) != 0;
  }

 private:
  std::string key_of(std::string_view word) const {
    if (!ignores_case_) return std::string(word);
    std::string key;
    append_in_case(key, word, utf8proc_tolower);
    return key;
  }

  bool ignores_case_;
  std::unordered_set<std::string> words_;
};

std::shared_ptr<const void> prepare_stop_words(const Node& node) {
  return std::make_shared<const StopWords>(node);
}

void normalize_strings(Call& call) {
  const auto& stop_words = call.prepared<StopWords>();
  const std::string_view action = call.text("case_change_action");
  const TenonString* texts = read_strings(call, 0);
  StringMaker made;
  for (int64_t i = 0, count = size_of(call.in(0)); i < count; ++i) {
    const std::string_view text = text_of(texts[i]);
    if (stop_words.holds(text)) continue;
    if (action == "NONE") {
      made.characters() += text;
    } else {
      append_in_case(made.characters(), text, action == "LOWER" ? utf8proc_tolower : upper_case_of);
    }
    made.end_string();
  }
  if (call.out().is_static()) return made.write(call, write_strings(call));
  if (made.size() == 0) made.end_string();
  Dims shape = call.in(0).shape();
  shape.back() = static_cast<int64_t>(made.size());
  made.write(call, reinterpret_cast<TenonString*>(call.allocate(0, shape)));
}

/// com.microsoft's: a token is a match of "tokenexp", what lies between "separators", or a
/// character.
class Tokenizer {
 public:
  explicit Tokenizer(const Node& node)
      : shortest_(node.get_int("mincharnum")), padding_(node.get_string("pad_value")) {
    const std::vector<std::string_view> separators = node.get_strings("separators");
    const std::string_view expression = node.get_string("tokenexp");
    if (separators.empty() && expression != ".") token_ = compile_pattern(expression, true);
    if (separators.size() == 1 && separators[0].empty()) return;
    // Each may take 8 MiB.
    constexpr size_t kMostSeparators = 256;
    if (separators.size() > kMostSeparators) {
      reject("it has more than the limit of " + std::to_string(kMostSeparators) + " separators");
    }
    separators_.reserve(separators.size());
    for (const std::string_view separator : separators) {
      separators_.push_back(compile_pattern(separator, true));
    }
  }

  std::string_view padding() const { return padding_; }

  void split(std::string_view text, Tokens& tokens) const {
    if (count_characters(text) == 0) return;
    if (token_) return find_tokens(text, tokens);
    if (separators_.empty()) {
      for (size_t at = 0; at < text.size(); at += tokens.back().size()) {
        tokens.push_back(text.substr(at, character_at(text, at).bytes));
      }
      return;
    }
    Tokens pieces = {text};
    for (const auto& separator : separators_) {
      for (const std::string_view piece : std::exchange(pieces, {})) cut(piece, *separator, pieces);
    }
    tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  }

 private:
  /// The next match at or after `at`, as its start and its end.
  static std::optional<std::pair<size_t, size_t>> search(const RE2& pattern, std::string_view text,
                                                         size_t at) {
    re2::StringPiece match;
    if (!pattern.Match(piece_of(text), at, text.size(), RE2::UNANCHORED, &match, 1)) return {};
    const auto start = static_cast<size_t>(match.data() - text.data());
    return std::pair(start, start + match.size());
  }

  static size_t after_character(std::string_view text, size_t at) {
    return at + (at < text.size() ? character_at(text, at).bytes : 1);
  }

  bool keep(std::string_view token, Tokens& tokens) const {
    const bool is_long_enough = count_characters(token) >= shortest_;
    if (is_long_enough) tokens.push_back(token);
    return is_long_enough;
  }

  void find_tokens(std::string_view text, Tokens& tokens) const {
    for (size_t at = 0; at < text.size();) {
      const auto match = search(*token_, text, at);
      if (!match) return;
      const auto [start, end] = *match;
      at = keep(text.substr(start, end - start), tokens) ? end : after_character(text, start);
    }
  }

  void cut(std::string_view text, const RE2& separator, Tokens& tokens) const {
    for (size_t at = 0; at < text.size();) {
      const auto [start, end] =
          search(separator, text, at).value_or(std::pair(text.size(), text.size()));
      keep(text.substr(at, start - at), tokens);
      at = end > start ? end : after_character(text, start);
    }
  }

  int64_t shortest_;
  std::string padding_;
  std::shared_ptr<const RE2> token_;
  std::vector<std::shared_ptr<const RE2>> separators_;
};

std::shared_ptr<const void> prepare_tokenizer(const Node& node) {
  return std::make_shared<const Tokenizer>(node);
}

void tokenize(Call& call) {
  const auto& tokenizer = call.prepared<Tokenizer>();
  const bool marks = call.flag("mark");
  const TokenRows rows(call, [&](std::string_view text, Tokens& tokens) {
    if (marks) tokens.emplace_back("\x02");
    tokenizer.split(text, tokens);
    if (marks) tokens.emplace_back("\x03");
  });
  // With no token anywhere there are no marks either.
  rows.write(call, marks && rows.longest == 2 ? 0 : rows.longest, tokenizer.padding());
}

}  // namespace

Operators text_operators() {
  return {
      {"RegexFullMatch", match_in_full, nullptr, true, prepare_full_match},
      {"StringConcat", concatenate_strings, nullptr, true},
      {"StringNormalizer", normalize_strings, nullptr, true, prepare_stop_words},
      {"StringSplit", split_strings, nullptr, true},
      {"com.microsoft::Tokenizer", tokenize, nullptr, true, prepare_tokenizer},
  };
}

}  // namespace tenon::portable
