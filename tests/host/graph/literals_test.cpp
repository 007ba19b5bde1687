#include "graph/literals.hpp"

#include <cmath>

#include "support/results.hpp"

namespace tenon::test {
namespace {

uint16_t half_bits(DType dtype, double value) {
  return make_scalar(dtype, value)->elements<uint16_t>()[0];
}

TEST(Literals, HalvesRoundToNearestEven) {
  EXPECT_EQ(half_bits(DType::Float16, 1), 0x3C00);
  EXPECT_EQ(half_bits(DType::Float16, 2049), half_bits(DType::Float16, 2048));
  EXPECT_EQ(half_bits(DType::Float16, 2051), half_bits(DType::Float16, 2052));
  EXPECT_EQ(half_bits(DType::Float16, 0x1p-24), 0x0001);
  EXPECT_EQ(half_bits(DType::Float16, 65519), 0x7BFF);
  EXPECT_EQ(half_bits(DType::Float16, 65520), 0x7C00);
  EXPECT_EQ(half_bits(DType::Float16, -1e300), 0xFC00);
  EXPECT_EQ(half_bits(DType::BFloat16, -2), 0xC000);
}

TEST(Literals, HalvesSurviveARoundTrip) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    for (int pattern = 0; pattern <= UINT16_MAX; pattern += 7) {
      const auto bits = static_cast<uint16_t>(pattern);
      const double number =
          numbers_of(*make_constant(dtype, {}, copy_bytes(&bits, sizeof bits)))[0];
      if (std::isnan(number)) continue;
      ASSERT_EQ(half_bits(dtype, number), bits) << number;
    }
  }
}

TEST(Literals, IntegersAreExactOrTruncated) {
  EXPECT_EQ(integers_of(*make_ints({INT64_MAX - 1})), Shape{INT64_MAX - 1});
  EXPECT_EQ(integers_of(*make_constant({4}, std::vector<float>{-2.9F, NAN, INFINITY, -INFINITY})),
            (Shape{-2, 0, INT64_MAX, INT64_MIN}));
}

}  // namespace
}  // namespace tenon::test
