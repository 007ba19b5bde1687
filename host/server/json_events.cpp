#include "server/json_events.hpp"

#include <boost/json/basic_parser_impl.hpp>

#include "base/error.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

/// What Boost's parser calls. The whole text is at hand, so only strings come in parts.
struct JsonHandler {
  using Fault = boost::json::error_code;
  using Text = boost::json::string_view;
  using Kind = JsonScalar::Kind;

  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_key_size = UINT32_MAX;
  static constexpr size_t max_string_size = UINT32_MAX;

  explicit JsonHandler(JsonEvents& target) : events(target) {}

  // clang-format off
  bool on_document_begin(Fault&) { return true; }
  bool on_document_end(Fault&) { return true; }
  bool on_object_begin(Fault&) { events.begin(true); return true; }
  bool on_array_begin(Fault&) { events.begin(false); return true; }
  bool on_object_end(size_t count, Fault&) { events.end(count); return true; }
  bool on_array_end(size_t count, Fault&) { events.end(count); return true; }
  bool on_key_part(Text part, size_t, Fault&) { held += part; return true; }
  bool on_string_part(Text part, size_t, Fault&) { held += part; return true; }
  bool on_key(Text last, size_t, Fault&) { events.key(held += last); held.clear(); return true; }
  bool on_string(Text last, size_t, Fault&) { return scalar(Kind::String, held += last); }
  bool on_number_part(Text, Fault&) { return true; }
  bool on_int64(int64_t, Text text, Fault&) { return scalar(Kind::Number, text); }
  bool on_uint64(uint64_t, Text text, Fault&) { return scalar(Kind::Number, text); }
  bool on_double(double value, Text text, Fault&) { return scalar(Kind::Number, text, value); }
  bool on_bool(bool value, Fault&) { return scalar(Kind::Bool, value ? "true" : "false"); }
  bool on_null(Fault&) { return scalar(Kind::Null, "null"); }
  bool on_comment_part(Text, Fault&) { return true; }
  bool on_comment(Text, Fault&) { return true; }
  // clang-format on

  bool scalar(Kind kind, std::string_view text, double number = 0) {
    events.scalar({kind, text, number});
    held.clear();
    return true;
  }

  JsonEvents& events;
  std::string held;
};

// Python's clients write NaN and Infinity bare, which JSON does not allow.
std::string with_specials_quoted(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    size_t special = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(word)) special = word.size();
    }
    const char* const quote = special > 0 ? "\"" : "";
    const std::string_view part = text.substr(0, special > 0 ? special : text[0] == '\\' ? 2 : 1);
    if (part == "\"") in_string = !in_string;
    quoted.append(quote).append(part).append(quote);
    text.remove_prefix(part.size());
  }
  return quoted;
}

}  // namespace

void walk_json(std::string_view text, size_t max_depth, JsonEvents& events) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.empty()) raise(ErrorCode::InvalidArgument, "the body is empty; expected a JSON object");
  std::string quoted;
  if (text.find("NaN") < text.size() || text.find("Infinity") < text.size()) {
    text = quoted = with_specials_quoted(text);
  }
  boost::json::parse_options options;
  options.max_depth = max_depth;
  boost::json::basic_parser<JsonHandler> parser(options, events);
  boost::json::error_code fault;
  const size_t used = parser.write_some(false, std::to_address(text.begin()), text.size(), fault);
  if (!fault && used == text.size()) return;
  if (fault == boost::json::error::too_deep) {
    raise(ErrorCode::InvalidArgument, "the JSON is nested more than {} deep (max_json_depth)",
          max_depth);
  }
  if (fault == boost::json::error::incomplete) {
    raise(ErrorCode::InvalidArgument, "the JSON is cut short, after {}", counted(used, "byte"));
  }
  const char* const hint =
      fault ? "" : "; tensors' bytes need the header Inference-Header-Content-Length";
  raise(ErrorCode::InvalidArgument, "the body is not valid JSON at byte {}, which starts {}{}",
        used, quoted_start(text.substr(used, 16)), hint);
}

}  // namespace tenon::server
