// Ids, versions and pins. Versions are ordered as in Semantic Versioning, with any number of parts.
#include <algorithm>

#include "base/error.hpp"
#include "config/config.hpp"

namespace tenon {
namespace {

bool is_decimal(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_word_with(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           others.find(c) != std::string_view::npos;
  });
}

std::string_view take_dotted_part(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find('.'));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// Compares the digits as text, so that a number of any length works.
int compare_numerals(std::string_view a, std::string_view b) {
  while (a.starts_with('0')) a.remove_prefix(1);
  while (b.starts_with('0')) b.remove_prefix(1);
  if (a.size() != b.size()) return a.size() < b.size() ? -1 : 1;
  return a.compare(b);
}

int compare_prereleases(std::string_view a, std::string_view b) {
  if (a.empty() != b.empty()) return a.empty() ? 1 : -1;
  while (!a.empty() && !b.empty()) {
    const std::string_view x = take_dotted_part(a);
    const std::string_view y = take_dotted_part(b);
    if (is_decimal(x) != is_decimal(y)) return is_decimal(x) ? -1 : 1;
    const int order = is_decimal(x) ? compare_numerals(x, y) : x.compare(y);
    if (order != 0) return order;
  }
  return static_cast<int>(!a.empty()) - static_cast<int>(!b.empty());
}

struct VersionParts {
  std::string_view numbers;
  std::string_view prerelease;
};

VersionParts split_version(std::string_view version) {
  version = version.substr(0, version.find('+'));
  const std::string_view numbers = version.substr(0, version.find('-'));
  return {numbers, version.substr(std::min(numbers.size() + 1, version.size()))};
}

constexpr size_t kLongestIdOrVersion = 64;

}  // namespace

bool is_backend_id(std::string_view text) {
  return text.size() <= kLongestIdOrVersion && is_word_with(text, "_-") && text[0] != '-';
}

bool is_version(std::string_view text) {
  if (text.size() > kLongestIdOrVersion || !is_word_with(text, ".+-")) return false;
  std::string_view numbers = split_version(text).numbers;
  if (numbers.ends_with('.') || numbers.size() + 1 == text.size()) return false;
  do {
    if (!is_decimal(take_dotted_part(numbers))) return false;
  } while (!numbers.empty());
  return true;
}

int compare_versions(std::string_view a, std::string_view b) {
  VersionParts x = split_version(a);
  VersionParts y = split_version(b);
  while (!x.numbers.empty() || !y.numbers.empty()) {
    const int order = compare_numerals(take_dotted_part(x.numbers), take_dotted_part(y.numbers));
    if (order != 0) return order;
  }
  return compare_prereleases(x.prerelease, y.prerelease);
}

bool version_matches(std::string_view version, std::string_view pin) {
  if (pin.empty() || version == pin) return true;
  if (pin.find('+') != std::string_view::npos) return false;
  return compare_versions(version, pin) == 0 ||
         (version.size() > pin.size() && version.starts_with(pin) && version[pin.size()] == '.');
}

Result<BackendRef> parse_backend_ref(std::string_view text) {
  const size_t at = text.find('@');
  BackendRef ref{std::string(text.substr(0, at))};
  if (at != std::string_view::npos) ref.pin = text.substr(at + 1);
  if (is_backend_id(ref.id) && (at == std::string_view::npos || is_version(ref.pin))) return ref;
  return make_error(
      ErrorCode::InvalidArgument,
      "{} does not name a backend; write an id of ASCII letters, digits, \"_\" and \"-\", "
      "with or without a version: \"acme\", \"acme@2.1\"",
      in_quotes(text));
}

}  // namespace tenon
