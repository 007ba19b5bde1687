// Building messages.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

namespace tenon {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, compiled once and with no shared library: the worker may link none.
template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

/// Escapes control characters, bidirectional overrides and invalid UTF-8, so that a user's text
/// stays text in a terminal.
std::string printable(std::string_view text);
/// printable(), in double quotes. Every name from a model or a file enters a message this way.
std::string in_quotes(std::string_view text);
/// Replaces invalid UTF-8 with U+FFFD, for JSON and HTML.
std::string valid_utf8(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
/// "1 node", "2 nodes".
std::string counted(size_t count, std::string_view noun);

/// The closest spelling among `candidates`; empty if none is plausibly what was meant.
std::string nearest(std::string_view word, std::span<const std::string> candidates);
/// `; did you mean "x"?`, or nothing.
std::string did_you_mean(std::string_view word, std::span<const std::string> candidates);

}  // namespace tenon
