#include "config/option_set.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "config/json_fields.hpp"

namespace tenon {
namespace {

OptionType type_of_value(const OptionValue& value) {
  return static_cast<OptionType>(value.index());
}

bool fits_int64(double value) { return value >= -0x1p63 && value < 0x1p63; }

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
  Number value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size()) return {};
  return value;
}

OptionValue converted_to(OptionType type, OptionValue value) {
  if (const auto* whole = std::get_if<int64_t>(&value); whole && type == OptionType::Float) {
    return static_cast<double>(*whole);
  }
  if (const auto* real = std::get_if<double>(&value);
      real && type == OptionType::Int && std::trunc(*real) == *real && fits_int64(*real)) {
    return static_cast<int64_t>(*real);
  }
  return value;
}

Error wrong_type_error(OptionType type, const OptionValue& value) {
  std::string found = option_text(value);
  if (const auto* text = std::get_if<std::string>(&value)) {
    found = "the string " + found;
    if (type_of_value(converted_to(type, value_from_text(type, *text))) == type) {
      found += "; remove the quotes";
    }
  } else if (type == OptionType::String) {
    found += "; put it in double quotes";
  } else if (const auto* real = std::get_if<double>(&value);
             real && type == OptionType::Int && !fits_int64(*real)) {
    found += ", which does not fit in 64 bits";
  }
  return make_error(ErrorCode::InvalidArgument, "must be {}, not {}", type_phrase(type), found);
}

Error not_a_choice_error(const OptionSpec& spec, const OptionValue& value) {
  std::vector<std::string> listed;
  std::vector<std::string> spellings;
  for (const OptionValue& choice : spec.choices) {
    listed.push_back(option_text(choice));
    if (const auto* text = std::get_if<std::string>(&choice)) spellings.push_back(*text);
  }
  const auto* text = std::get_if<std::string>(&value);
  return make_error(ErrorCode::InvalidArgument, "must be one of {}, not {}{}", join(listed),
                    option_text(value), text ? did_you_mean(*text, spellings) : "");
}

}  // namespace

Result<OptionValue> conform_value(const OptionSpec& spec, OptionValue value) {
  value = converted_to(spec.type, std::move(value));
  if (type_of_value(value) != spec.type) {
    if (spec.type == OptionType::String && !spec.choices.empty()) {
      return not_a_choice_error(spec, value);
    }
    return wrong_type_error(spec.type, value);
  }
  const auto refuse = [&](std::string_view rule) {
    return make_error(ErrorCode::InvalidArgument, "must be {}, not {}", rule, option_text(value));
  };
  if (spec.type == OptionType::Float && !std::isfinite(std::get<double>(value))) {
    return refuse("a finite number");
  }
  if (spec.min && value < *spec.min) return refuse("at least " + option_text(*spec.min));
  if (spec.max && value > *spec.max) return refuse("at most " + option_text(*spec.max));
  if (!spec.choices.empty() && std::ranges::find(spec.choices, value) == spec.choices.end()) {
    return not_a_choice_error(spec, value);
  }
  return value;
}

Result<OptionValue> check_option(const Manifest& manifest, std::string_view key,
                                 OptionValue value) {
  const OptionSpec* spec = manifest.find_option(key);
  if (spec == nullptr) {
    std::vector<std::string> keys;
    keys.reserve(manifest.options.size());
    for (const OptionSpec& option : manifest.options) keys.push_back(option.key);
    return make_error(ErrorCode::InvalidArgument, "backend {} has no option {}{}",
                      in_quotes(manifest.id), in_quotes(key),
                      keys.empty() ? "; it takes no options" : spelling_hint(key, keys));
  }
  Result<OptionValue> checked = conform_value(*spec, std::move(value));
  if (checked) return checked;
  return make_error(ErrorCode::InvalidArgument, "option {} of backend {} {}", in_quotes(key),
                    in_quotes(manifest.id), checked.error().message);
}

OptionValue value_from_text(OptionType type, std::string_view text) {
  if (type == OptionType::Bool) {
    if (text == "true" || text == "false") return text == "true";
  } else if (type != OptionType::String) {
    if (const auto whole = whole_text_as<int64_t>(text)) return *whole;
    if (const auto real = whole_text_as<double>(text)) return *real;
  }
  return std::string(text);
}

std::string option_text(const OptionValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) {
    const std::string text = formatted("{}", *real);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  std::string escaped;
  for (const char c : std::get<std::string>(value)) {
    if (static_cast<unsigned char>(c) < 0x20 || c == 0x7F) {
      escaped += formatted("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return in_quotes(escaped);
}

std::string_view stage_name(OptionStage stage) {
  return std::array{"open", "compile", "init", "run"}.at(static_cast<size_t>(stage));
}

std::string_view type_name(OptionType type) {
  return std::array{"bool", "int", "float", "string"}.at(static_cast<size_t>(type));
}

std::string_view type_phrase(OptionType type) {
  return std::array{"a bool (true or false)", "an int", "a float", "a string"}.at(
      static_cast<size_t>(type));
}

}  // namespace tenon
