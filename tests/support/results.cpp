#include "support/results.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "base/shape.hpp"

namespace tenon::test {

Tensor random_tensor(const Shape& shape, unsigned seed) {
  Tensor tensor = Tensor::allocate(DType::Float32, shape).get();
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> draw(-1, 1);
  for (float& element : tensor.elements<float>()) element = draw(engine);
  return tensor;
}

::testing::AssertionResult same_answer(const Tensor& actual, const Tensor& expected,
                                       double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << dtype_name(actual.dtype()) << shape_text(actual.shape()) << " instead of "
           << dtype_name(expected.dtype()) << shape_text(expected.shape());
  }
  if (actual.dtype() != DType::Float32) {
    const size_t size = actual.byte_size();
    return ::testing::AssertionResult(size == 0 ||
                                      std::memcmp(actual.data(), expected.data(), size) == 0)
           << "the bytes differ";
  }
  const auto got = actual.elements<float>();
  const auto wanted = expected.elements<float>();
  float largest = 0;
  for (const float x : wanted)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << got[i] << " instead of " << wanted[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tenon::test
