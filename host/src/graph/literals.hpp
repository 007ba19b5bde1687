// Small constants that the host writes and reads itself: shapes, axes and scalars.
#pragma once

#include "graph/constant.hpp"

namespace tenon {

/// A one-dimensional int64 constant.
ConstantPtr make_ints(const std::vector<int64_t>& values);

/// A constant of rank 0, rounded to nearest. Throws Unsupported unless the type is bool, an integer
/// of 8 to 64 bits, or a float of 16 to 64.
ConstantPtr make_scalar(DType dtype, double value);

/// The elements of a constant of one of those types, or of any float; throws Unsupported for any
/// other.
std::vector<double> numbers_of(const Constant& constant);
/// The same, exact for int64. Fractions are truncated, and NaN is 0.
std::vector<int64_t> integers_of(const Constant& constant);

}  // namespace tenon
