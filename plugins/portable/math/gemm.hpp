// Matrix products on one thread.
#pragma once

#include <cstdint>

namespace tenon::portable {

/// Row-major with `stride` elements between rows, or, if `transposed`, the same for columns.
template <class T>
struct Matrix {
  /// The part that starts at this row and column.
  Matrix from(int64_t row, int64_t column) const {
    return {data + (transposed ? column * stride + row : row * stride + column), stride,
            transposed};
  }

  const T* data;
  int64_t stride;
  bool transposed = false;
};

/// c += alpha * a * b, with a of m x k and b of k x n. For float, double and int64_t.
template <class T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T* c,
          int64_t c_stride);

}  // namespace tenon::portable
