// Making and passing on errors.
//
// Inside a folder, code may raise() and let `.get()` throw. A function that returns a Result never
// throws on bad input, and the public API is wrapped in guarded().
#pragma once

#include <new>
#include <tenon/result.hpp>

#include "base/text.hpp"

namespace tenon {

template <class... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> pattern, Args&&... args) {
  return {code, format_arguments(pattern, fmt::make_format_args(args...))};
}

template <class... Args>
[[noreturn]] void raise(ErrorCode code, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Exception({code, format_arguments(pattern, fmt::make_format_args(args...))});
}

/// "place: message".
Error at_place(std::string_view place, Error error);

/// The exception being handled, as an Error.
Error current_error();

/// Runs `call`, which returns a Result, and turns any exception into its error.
template <class Call>
auto guarded(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::exception&) {
    return current_error();
  }
}

}  // namespace tenon

/// Returns the error of a failed Result from the enclosing function.
#define TENON_TRY(expression)                                           \
  do {                                                                  \
    if (const auto& tried = (expression); !tried) return tried.error(); \
  } while (false)
