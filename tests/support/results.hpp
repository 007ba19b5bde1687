// Assertions on results, tensors and logs.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tenon/log.hpp>
#include <tenon/tensor.hpp>

#include "base/error.hpp"

#define ASSERT_OK(result) ASSERT_EQ(::tenon::test::failure_of(result), "no error")
#define EXPECT_OK(result) EXPECT_EQ(::tenon::test::failure_of(result), "no error")

namespace tenon::test {

using ::testing::HasSubstr;

/// The error's message, or "no error".
template <class T>
std::string failure_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

/// Seeded float32 values in [-1, 1).
Tensor random_tensor(const Shape& shape, unsigned seed = 1);

template <class T = float>
std::vector<T> elements_of(const Tensor& tensor) {
  const auto elements = tensor.elements<T>();
  return {elements.begin(), elements.end()};
}

/// Float32 within `tolerance` of the largest finite magnitude of `expected`, with NaNs and
/// infinities in the same places; other types exactly.
::testing::AssertionResult same_answer(const Tensor& actual, const Tensor& expected,
                                       double tolerance = 1e-4);

/// Collects a host's notices and warnings, a line each. It must outlive the host.
struct CapturedLog {
  std::string text;

  LogCallback callback() {
    return [this](LogLevel level, std::string_view message) {
      if (level != LogLevel::Debug) text.append(message).append("\n");
    };
  }
};

}  // namespace tenon::test
