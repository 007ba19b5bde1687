#include "math/gemm.hpp"

#include <Eigen/Core>

namespace tenon::portable {
namespace {

template <class T, int Order>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;

template <int Order, class T>
auto view(Matrix<T> matrix, int64_t rows, int64_t columns) {
  return Eigen::Map<const Dense<T, Order>, 0, Eigen::OuterStride<>>(
      matrix.data, rows, columns, Eigen::OuterStride<>(matrix.stride));
}

template <int OrderA, int OrderB, class T>
void eigen_gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T* c,
                int64_t c_stride) {
  Eigen::Map<Dense<T, Eigen::RowMajor>, 0, Eigen::OuterStride<>> result(
      c, m, n, Eigen::OuterStride<>(c_stride));
  result.noalias() += alpha * view<OrderA>(a, m, k) * view<OrderB>(b, k, n);
}

template <class T>
void plain_gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T* c,
                int64_t c_stride) {
  const int64_t step = b.transposed ? b.stride : 1;
  for (int64_t row = 0; row < m; ++row, c += c_stride) {
    for (int64_t inner = 0; inner < k; ++inner) {
      const T factor = alpha * *a.from(row, inner).data;
      const T* line = b.from(inner, 0).data;
      for (int64_t column = 0; column < n; ++column) c[column] += factor * line[column * step];
    }
  }
}

}  // namespace

// Each use of Eigen's product takes seconds to compile, so the rare cases are plain loops.
template <class T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T* c,
          int64_t c_stride) {
  using Eigen::ColMajor;
  using Eigen::RowMajor;
  if (m == 0 || n == 0 || k == 0) return;
  auto* multiply = plain_gemm<T>;
  if constexpr (std::is_floating_point_v<T>) {
    if (!a.transposed && !b.transposed) multiply = eigen_gemm<RowMajor, RowMajor, T>;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (!a.transposed && b.transposed) multiply = eigen_gemm<RowMajor, ColMajor, T>;
    if (a.transposed && !b.transposed) multiply = eigen_gemm<ColMajor, RowMajor, T>;
  }
  multiply(m, n, k, alpha, a, b, c, c_stride);
}

template void gemm(int64_t, int64_t, int64_t, float, Matrix<float>, Matrix<float>, float*, int64_t);
template void gemm(int64_t, int64_t, int64_t, double, Matrix<double>, Matrix<double>, double*,
                   int64_t);
template void gemm(int64_t, int64_t, int64_t, int64_t, Matrix<int64_t>, Matrix<int64_t>, int64_t*,
                   int64_t);

}  // namespace tenon::portable
