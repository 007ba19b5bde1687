#include "calls.hpp"

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace tenon::python {
namespace {

struct LogQueue {
  std::mutex mutex;
  std::vector<std::pair<LogLevel, std::string>> messages;
  std::atomic<bool> pending = false;
};

// Never destroyed: a backend's thread may log while the process exits.
LogQueue& log_queue() {
  static LogQueue& queue = *std::make_unique<LogQueue>().release();
  return queue;
}

nb::object report_function(const char* name) {
  return nb::module_::import_("tenon._reports").attr(name);
}

void deliver_log() {
  LogQueue& queue = log_queue();
  if (!queue.pending) return;
  decltype(queue.messages) messages;
  {
    const std::lock_guard lock(queue.mutex);
    messages.swap(queue.messages);
    queue.pending = false;
  }
  const nb::object log = report_function("log");
  for (const auto& [level, message] : messages) log(static_cast<int>(level), to_str(message));
}

}  // namespace

nb::str to_str(std::string_view text) {
  PyObject* made =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (made == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(made);
}

std::string from_str(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) {
    raise_error({ErrorCode::InvalidArgument,
                 std::string("expected a str, but got ") + nb::inst_name(text).c_str()});
  }
  PyObject* made = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (made == nullptr) nb::raise_python_error();
  const auto bytes = nb::steal<nb::bytes>(made);
  return {bytes.c_str(), bytes.size()};
}

LogCallback queued_log(LogLevel least) {
  return [least](LogLevel level, std::string_view message) {
    if (level < least) return;
    LogQueue& queue = log_queue();
    const std::lock_guard lock(queue.mutex);
    queue.messages.emplace_back(level, message);
    queue.pending = true;
  };
}

void raise_error(const Error& error) {
  const nb::object type = report_function("error_type")(static_cast<int>(error.code));
  PyErr_SetObject(type.ptr(), to_str(error.message).ptr());
  nb::raise_python_error();
}

void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Python ends a daemon thread here at exit, by unwinding it. That would abort the process.
    while (true) pause();
  }
}

void resume(PyThreadState* state) {
  take_gil(state);
  deliver_log();
}

}  // namespace tenon::python
