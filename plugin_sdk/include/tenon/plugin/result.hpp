// Failures as values.
#pragma once

#include <tenon/plugin_abi.h>

#include <exception>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace tenon::plugin {

enum class Code : TenonCode {
  Ok = TENON_OK,
  Failed = TENON_FAILED,
  InvalidArgument = TENON_INVALID_ARGUMENT,
  NotFound = TENON_NOT_FOUND,
  Unsupported = TENON_UNSUPPORTED,
  OutOfMemory = TENON_OUT_OF_MEMORY,
  TimedOut = TENON_TIMED_OUT,
  DeviceLost = TENON_DEVICE_LOST,
  Stopped = TENON_STOPPED,
};

/// Success (`return {};`), or a code and a message.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == Code::Ok; }
  explicit operator bool() const { return ok(); }
  Code code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  Code code_ = Code::Ok;
  std::string message_;
};

inline Status fail(std::string message, Code code = Code::Failed) {
  return {code, std::move(message)};
}

/// The answer of is_available, check and accepts_blob.
using Verdict = Status;
inline Verdict accept() { return {}; }
inline Verdict decline(std::string reason) { return {Code::Unsupported, std::move(reason)}; }

/// Carries a Status up to the ABI border, where it becomes the call's result.
class Failure : public std::exception {
 public:
  explicit Failure(Status status) : status_(std::move(status)) {}
  const Status& status() const { return status_; }
  const char* what() const noexcept override { return status_.message().c_str(); }

 private:
  Status status_;
};

/// A value, or the reason why there is none. Reading a missing value throws Failure.
template <class T>
class [[nodiscard]] Result {
 public:
  template <class U = T, class = std::enable_if_t<std::is_convertible_v<U, T> &&
                                                  !std::is_same_v<std::decay_t<U>, Status>>>
  Result(U&& value) : value_(std::forward<U>(value)) {}
  Result(Status status)
      : status_(status.ok() ? fail("a result holds no value") : std::move(status)) {}

  bool ok() const { return value_.has_value(); }
  explicit operator bool() const { return ok(); }
  Code code() const { return status_.code(); }
  const Status& status() const { return status_; }

  T& get() & { return checked(*this); }
  const T& get() const& { return checked(*this); }
  T get() && { return std::move(checked(*this)); }
  T value_or(T other) const { return value_.value_or(std::move(other)); }

 private:
  template <class Self>
  static auto& checked(Self& self) {
    if (!self.value_) throw Failure(self.status_);
    return *self.value_;
  }

  std::optional<T> value_;
  Status status_;
};

namespace detail {

inline TenonSink string_sink(std::string& text) {
  return {sizeof(TenonSink), &text, [](void* self, const void* bytes, size_t size) {
            try {
              static_cast<std::string*>(self)->append(static_cast<const char*>(bytes), size);
            } catch (const std::bad_alloc&) {
              static_cast<std::string*>(self)->clear();  // the code still tells the failure
            }
          }};
}

inline void write(const TenonSink* sink, const std::string& bytes) {
  sink->write(sink->self, bytes.data(), bytes.size());
}

/// Runs `call`, which returns a Status, and lets no exception out.
template <class Call>
TenonCode guarded(const TenonSink* error, const Call& call) noexcept {
  const auto report = [&](const Status& status) {
    if (!status.ok()) write(error, status.message());
    return static_cast<TenonCode>(status.code());
  };
  try {
    return report(call());
  } catch (const Failure& failure) {
    return report(failure.status());
  } catch (const std::bad_alloc&) {
    return tenon_fail(error, TENON_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& exception) {
    tenon_fail(error, TENON_FAILED, "exception: ");
    return tenon_fail(error, TENON_FAILED, exception.what());
  } catch (...) {
    return tenon_fail(error, TENON_FAILED, "an exception of unknown type");
  }
}

}  // namespace detail
}  // namespace tenon::plugin
