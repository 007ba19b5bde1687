// Scalar operations that several families share.
#pragma once

#include <cmath>
#include <type_traits>

namespace tenon::portable {

template <class T>
bool is_not_a_number(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

/// These two give NaN if either operand is NaN.
struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return a > b || is_not_a_number(a) ? a : b;
  }
};

struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || is_not_a_number(a) ? a : b;
  }
};

/// A strict order for sorting, with NaN above every number.
template <class T>
bool sorts_before(T a, T b) {
  return a < b || (is_not_a_number(b) && !is_not_a_number(a));
}

/// Keys' cubic filter at this distance from a sample.
inline double cubic_weight(double distance, double a) {
  const double x = std::fabs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

}  // namespace tenon::portable
