// Failures as values. The library never exits or aborts.
#pragma once

#include <concepts>
#include <optional>
#include <stdexcept>
#include <string>
#include <tenon/export.hpp>
#include <utility>
#include <variant>

namespace tenon {

enum class ErrorCode {
  Failed,              ///< a backend or the system failed
  InvalidArgument,     ///< the caller's inputs, names or options
  NotFound,            ///< a file, method or option that does not exist
  InvalidConfig,       ///< the config file or a manifest
  InvalidModel,        ///< a damaged or malformed model or program
  Unsupported,         ///< a valid model that nothing here can run
  BackendUnavailable,  ///< a required backend was not admitted
  BackendLost,         ///< a device was lost, or a worker process died
  TimedOut,
  OutOfMemory,
  Cancelled,  ///< RunOptions stopped the run; one past its deadline is TimedOut
};

struct Error {
  ErrorCode code = ErrorCode::Failed;
  /// Names the place and the cause. One line for each fault.
  std::string message;
};

/// Thrown only when the value of a failed Result is read.
class TENON_API Exception : public std::runtime_error {
 public:
  explicit Exception(const Error& error) : std::runtime_error(error.message), code_(error.code) {}
  Error error() const { return {code_, what()}; }

 private:
  ErrorCode code_;
};

/// A value or an Error.
template <class T>
class [[nodiscard]] Result {
 public:
  template <class U = T>
    requires(std::convertible_to<U, T> && !std::same_as<std::remove_cvref_t<U>, Error>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  explicit operator bool() const { return ok(); }
  const Error& error() const { return std::get<1>(state_); }

  T& get() & { return checked(*this); }
  const T& get() const& { return checked(*this); }
  T get() && { return std::move(checked(*this)); }
  T& operator*() & { return get(); }
  const T& operator*() const& { return get(); }
  T operator*() && { return std::move(checked(*this)); }
  T* operator->() { return &get(); }
  const T* operator->() const { return &get(); }

 private:
  template <class Self>
  static auto& checked(Self& self) {
    if (!self.ok()) throw Exception(self.error());
    return *std::get_if<0>(&self.state_);
  }

  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)), ok_(false) {}

  bool ok() const { return ok_; }
  explicit operator bool() const { return ok_; }
  const Error& error() const { return error_; }
  void get() const {
    if (!ok_) throw Exception(error_);
  }

 private:
  Error error_;
  bool ok_ = true;
};

using Status = Result<void>;

}  // namespace tenon
