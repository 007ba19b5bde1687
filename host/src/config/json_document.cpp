#include "config/json_document.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <charconv>
#include <climits>

#include "base/error.hpp"
#include "platform/file_facts.hpp"

namespace tenon {
namespace {

// Builds the tree from the parser's events. The parser gives no positions, so a cursor follows it
// through the text, a token for each event; after a failure it stands where the fault begins.
class TreeBuilder {
  using Text = boost::json::string_view;
  using Code = boost::system::error_code;

 public:
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;

  TreeBuilder(std::string_view text, PositionCounter* positions, JsonDocument* document)
      : text_(text), positions_(*positions), document_(*document) {}

  bool on_document_begin(Code&) { return true; }
  bool on_document_end(Code&) { return true; }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }
  bool on_number_part(Text, Code&) { return true; }
  bool on_object_begin(Code&) { return open(JsonNode::Kind::Object); }
  bool on_array_begin(Code&) { return open(JsonNode::Kind::List); }
  bool on_object_end(size_t, Code&) { return close(); }
  bool on_array_end(size_t, Code&) { return close(); }
  bool on_key_part(Text part, size_t, Code&) { return append(part); }
  bool on_string_part(Text part, size_t, Code&) { return append(part); }
  bool on_int64(int64_t value, Text text, Code& code) { return word(value, text.size(), code); }
  bool on_uint64(uint64_t, Text text, Code& code) { return on_double(0, text, code); }
  bool on_bool(bool value, Code& code) { return word(value, value ? 4 : 5, code); }
  bool on_null(Code& code) { return word(std::nullopt, 4, code); }

  bool on_double(double, Text text, Code& code) {
    double value = 0;  // read again: Boost 1.81 does not round correctly
    const bool fits =
        std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
    if (!fits) document_.faults.add(here(), "this number is too large or too small to hold");
    return word(value, text.size(), code);
  }

  bool on_string(Text last, size_t, Code&) {
    append(last);
    start(JsonNode::Kind::Scalar).scalar = std::exchange(parts_, {});
    return finish_value();
  }

  bool on_key(Text last, size_t, Code&) {
    append(last);
    JsonNode& member = open_.back().node->children.emplace_back();
    member.key = std::exchange(parts_, {});
    member.key_at = here();
    const auto [first, fresh] = open_.back().keys.emplace(member.key, member.key_at.line);
    if (!fresh) {
      document_.faults.add(member.key_at, formatted("duplicate key {}; it is first set on line {}",
                                                    in_quotes(member.key), first->second));
    }
    advance();
    expected_ = JsonExpectation::Colon;
    return skip_separator(':', JsonExpectation::Value);
  }

  void explain_failure(bool too_deep) {
    const TextPosition at = here();
    if (too_deep) {
      document_.faults.add(at, formatted("nested more than {} levels deep", kDeepestJson));
    } else if (cursor_ < text_.size()) {
      document_.faults.add(at, syntax_fault(text_.substr(cursor_), expected_));
    } else if (open_.empty()) {
      document_.faults.add(TextPosition{}, "the file is empty; it must hold at least {}");
    } else {
      const JsonNode& node = *open_.back().node;
      document_.faults.add(at,
                           formatted("the file ends before the \"{}\" on line {} is closed",
                                     node.kind == JsonNode::Kind::List ? '[' : '{', node.at.line));
    }
  }

 private:
  struct Container {
    JsonNode* node;
    std::map<std::string, int> keys;
  };

  TextPosition here() {
    cursor_ = std::min(text_.find_first_not_of(" \t\r\n", cursor_), text_.size());
    return positions_.at(cursor_);
  }

  void advance() { cursor_ += token_length(text_.substr(cursor_)); }

  bool skip_separator(char separator, JsonExpectation next) {
    here();
    if (cursor_ < text_.size() && text_[cursor_] == separator) {
      ++cursor_;
      expected_ = next;
    }
    return true;
  }

  bool append(Text part) {
    parts_.append(part.data(), part.size());
    return true;
  }

  JsonNode& start(JsonNode::Kind kind) {
    JsonNode* node = &document_.root;
    if (!open_.empty()) {
      JsonNode& parent = *open_.back().node;
      if (parent.kind == JsonNode::Kind::List) parent.children.emplace_back();
      node = &parent.children.back();
    }
    node->kind = kind;
    node->at = here();
    return *node;
  }

  bool finish_value() {
    advance();
    if (open_.empty()) {
      expected_ = JsonExpectation::End;
      return true;
    }
    const bool list = open_.back().node->kind == JsonNode::Kind::List;
    expected_ = list ? JsonExpectation::CommaOrBracket : JsonExpectation::CommaOrBrace;
    return skip_separator(',', list ? JsonExpectation::Value : JsonExpectation::Key);
  }

  // The parser takes "04" and "4ms" for a number and then something else: blame the whole word.
  bool word(std::optional<OptionValue> value, size_t length, Code& code) {
    JsonNode& node = start(value ? JsonNode::Kind::Scalar : JsonNode::Kind::Null);
    if (token_length(text_.substr(cursor_)) != length) {
      code = boost::json::error::syntax;
      return false;
    }
    if (value) node.scalar = std::move(*value);
    return finish_value();
  }

  bool open(JsonNode::Kind kind) {
    open_.push_back({&start(kind), {}});
    ++cursor_;
    expected_ = kind == JsonNode::Kind::List ? JsonExpectation::Value : JsonExpectation::Key;
    return true;
  }

  bool close() {
    open_.pop_back();
    here();
    return finish_value();
  }

  std::string_view text_;
  PositionCounter& positions_;
  JsonDocument& document_;
  size_t cursor_ = 0;
  JsonExpectation expected_ = JsonExpectation::Value;
  std::vector<Container> open_;
  std::string parts_;
};

}  // namespace

std::string FaultList::place(TextPosition at) const {
  return formatted("{}:{}:{}", file_, at.line, at.column);
}

void FaultList::add(TextPosition at, std::string_view cause) {
  lines_.emplace(at, formatted("{}: {}", place(at), cause));
}

void FaultList::add(std::string_view source, std::string_view cause) {
  lines_.emplace(TextPosition{INT_MAX, 0}, formatted("{}: {}", source, cause));
}

Status FaultList::status(ErrorCode code) const {
  if (lines_.empty()) return {};
  std::string message;
  for (const auto& [at, line] : lines_) message.append(message.empty() ? "" : "\n").append(line);
  return Error{code, std::move(message)};
}

Result<JsonDocument> parse_json_document(std::string_view bytes,
                                         const std::filesystem::path& file) {
  const std::string name = printable(file.native());
  if (bytes.size() > kLargestJsonFile) {
    return make_error(ErrorCode::InvalidConfig, "{}: the file has {} bytes; the limit is 1 MiB",
                      name, bytes.size());
  }
  const std::optional<std::string> original = decode_text(bytes);
  if (!original) {
    return make_error(ErrorCode::InvalidConfig,
                      "{}: the file is binary, or damaged UTF-16; expected JSON text", name);
  }
  JsonDocument document{{}, FaultList(name)};
  PositionCounter positions(*original);

  // The parser can skip comments itself, but recurses for each: a file of them overflows the stack.
  std::string text = *original + '\n';
  if (const size_t unclosed = blank_comments(text); unclosed != std::string::npos) {
    document.faults.add(positions.at(unclosed), "this comment is never closed with */");
    return document.faults.status().error();
  }

  boost::json::parse_options options;
  options.allow_trailing_commas = true;
  options.max_depth = kDeepestJson;
  boost::json::basic_parser<TreeBuilder> parser(options, text, &positions, &document);
  boost::system::error_code code;
  const size_t used = parser.write_some(false, text.data(), text.size(), code);
  if (code || used < text.size()) {
    parser.handler().explain_failure(code == boost::json::error::too_deep);
  } else if (document.root.kind != JsonNode::Kind::Object) {
    document.faults.add(document.root.at, "the file must hold one JSON object, in { and }");
  } else {
    return document;
  }
  return document.faults.status().error();
}

Result<JsonDocument> read_json_document(const std::filesystem::path& file) {
  // A launch may read dozens of manifests, and mapping one costs more than parsing it.
  constexpr size_t kSmall = size_t{64} << 10U;
  if (const auto small = read_small_file(file, kSmall); small && small->bytes.size() < kSmall) {
    return parse_json_document(small->bytes, file);
  }
  const Result<SharedBytes> bytes = map_file(file);
  if (!bytes) return Error{ErrorCode::InvalidConfig, bytes.error().message};
  return parse_json_document(bytes->text(), file);
}

}  // namespace tenon
