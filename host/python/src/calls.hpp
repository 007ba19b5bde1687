// Calling into the library from Python: the GIL, errors and the log.
#pragma once

#include <nanobind/nanobind.h>

#include <tenon/log.hpp>
#include <tenon/result.hpp>

namespace tenon::python {

namespace nb = nanobind;

/// Any bytes become a str, and go back as the same bytes.
nb::str to_str(std::string_view text);
std::string from_str(nb::handle text);

/// Queues messages of at least `least`. A backend's thread that waited for the GIL could deadlock,
/// or outlive the interpreter, so they reach `logging` when a call returns.
LogCallback queued_log(LogLevel least);

/// Raises the Python exception for the error's code.
[[noreturn]] void raise_error(const Error& error);

void take_gil(PyThreadState* state);

/// Takes the GIL back, and delivers the queued messages.
void resume(PyThreadState* state);

/// Runs `call`, which returns a Result, with the GIL released. What it throws becomes the Result.
template <class Call>
auto result_without_gil(const Call& call) {
  PyThreadState* state = PyEval_SaveThread();
  auto result = [&]() -> decltype(call()) {
    try {
      return call();
    } catch (const Exception& error) {
      return error.error();
    } catch (const std::exception& error) {
      return Error{ErrorCode::Failed, error.what()};
    }
  }();
  resume(state);
  return result;
}

/// The same, but gives the value or raises the error.
template <class Call>
auto without_gil(const Call& call) {
  auto result = result_without_gil(call);
  if (!result) raise_error(result.error());
  return std::move(result).get();
}

}  // namespace tenon::python
