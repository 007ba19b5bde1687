// A runtime's own options, passed through one string option.
#pragma once

#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <tenon/plugin/options.hpp>

namespace tenon::kit {

using KeyValues = std::map<std::string, std::string>;

/// Reads the option `name`, which is like "a=1; b=2". A comma also ends a value, if a key and "="
/// follow it. Throws InvalidArgument for an item with no key, or a repeated one.
inline KeyValues read_key_values(const plugin::Options& options, std::string_view name) {
  const auto trimmed = [](std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  };
  const auto starts_with_key = [&](std::string_view text) {
    const std::string_view key = trimmed(text.substr(0, text.find('=')));
    return text.find('=') != std::string_view::npos && !key.empty() &&
           std::all_of(key.begin(), key.end(), [](unsigned char c) {
             return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
           });
  };
  KeyValues all;
  for (std::string_view rest = options.get_string(name).value_or(""); !rest.empty();) {
    size_t end = rest.find_first_of(",;");
    while (end != std::string_view::npos && rest[end] == ',' &&
           !starts_with_key(rest.substr(end + 1))) {
      end = rest.find_first_of(",;", end + 1);
    }
    const std::string_view item = trimmed(rest.substr(0, end));
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    if (item.empty()) continue;
    const auto refuse = [&](const char* why) {
      return plugin::Failure(
          plugin::fail("option \"" + std::string(name) + "\": \"" + std::string(item) + "\" " + why,
                       plugin::Code::InvalidArgument));
    };
    if (!starts_with_key(item)) throw refuse("is not KEY=VALUE");
    const size_t equals = item.find('=');
    if (!all.emplace(trimmed(item.substr(0, equals)), trimmed(item.substr(equals + 1))).second) {
      throw refuse("repeats a key");
    }
  }
  return all;
}

}  // namespace tenon::kit
