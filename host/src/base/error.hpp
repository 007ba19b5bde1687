// Making and passing on errors.
//
// A failure is thrown, by raise() or by `.get()`. A function returns a Result only where its caller
// treats failure as an ordinary outcome, and then never throws on bad input.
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

/// Runs `work`, which returns nothing, where its failure is an ordinary outcome.
template <class Work>
Status attempt(const Work& work) {
  return guarded([&]() -> Status {
    work();
    return {};
  });
}

}  // namespace tenon
