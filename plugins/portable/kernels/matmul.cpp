// MatMul and Gemm.
#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

/// Tiles do not depend on the number of threads, so neither do the results.
struct ProductTiles {
  ProductTiles(int64_t m, int64_t n)
      : rows(tile_size(m, 288)),
        columns(tile_size(n, m == 1 ? 768 : 192)),
        across(ceil_div(n, columns)),
        count(ceil_div(m, rows) * across) {}

  int64_t rows;
  int64_t columns;
  int64_t across;
  int64_t count;
};

template <class T>
using Factors = std::pair<Matrix<T>, Matrix<T>>;

/// Adds `batches` products to `c`, or with `overwrite`, stores them there.
template <class T>
void tiled_products(const Call& call, int64_t batches, int64_t m, int64_t n, int64_t k, T alpha,
                    FunctionRef<Factors<T>(int64_t batch)> factors, T* c, bool overwrite) {
  const ProductTiles tiles(m, n);
  const int64_t cost = tiles.rows * tiles.columns * (k + 1) / 4;
  call.parallel(batches * tiles.count, cost, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t batch = item / tiles.count;
      const int64_t row = item % tiles.count / tiles.across * tiles.rows;
      const int64_t column = item % tiles.across * tiles.columns;
      const int64_t height = std::min(tiles.rows, m - row);
      const int64_t width = std::min(tiles.columns, n - column);
      T* corner = c + (batch * m + row) * n + column;
      for (int64_t i = 0; overwrite && i < height; ++i) std::fill_n(corner + i * n, width, T());
      if (k == 0) continue;
      const auto [a, b] = factors(batch);
      gemm(height, width, k, alpha, a.from(row, 0), b.from(0, column), corner, n);
    }
  });
}

template <class T>
void matmul(Call& call) {
  matrix_product(call, call.read<T>(0), call.in(0).shape(), call.read<T>(1), call.in(1).shape(),
                 call.write<T>());
}

template <class T>
void general_product(Call& call) {
  const Shape shape = call.out().shape();
  const int64_t count = product(shape);
  const Matrix<T> a = {call.read<T>(0), call.in(0).dim(1), call.flag("transA")};
  const Matrix<T> b = {call.read<T>(1), call.in(1).dim(1), call.flag("transB")};
  const auto beta = static_cast<T>(call.real("beta", 1));
  T* y = call.write<T>();
  if (const T* c = beta == 0 ? nullptr : read_broadcast<T>(call, 2, shape)) {
    for (int64_t i = 0; i < count; ++i) y[i] = beta * c[i];
  } else {
    std::fill_n(y, count, T());
  }
  parallel_gemm(call, shape[0], shape[1], call.in(0).dim(a.transposed ? 0 : 1),
                static_cast<T>(call.real("alpha", 1)), a, b, y);
}

void integer_general_product(Call& call) {
  const auto is_whole = [&](const char* name) {
    const float factor = call.real(name, 1);
    return factor > -0x1p62F && factor < 0x1p62F &&
           static_cast<float>(static_cast<int64_t>(factor)) == factor;
  };
  if (is_whole("alpha") && is_whole("beta")) return general_product<int64_t>(call);
  general_product<double>(call);
}

}  // namespace

template <class T>
void parallel_gemm(const Call& call, int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a,
                   Matrix<T> b, T* c) {
  tiled_products<T>(call, 1, m, n, k, alpha, [&](int64_t) { return Factors<T>(a, b); }, c, false);
}

template <class T>
void matrix_product(const Call& call, const T* a, Shape a_shape, const T* b, Shape b_shape, T* y) {
  const int64_t k = a_shape.back();
  const int64_t n = b_shape.size() == 1 ? 1 : b_shape.back();
  int64_t m = a_shape.size() == 1 ? 1 : a_shape[a_shape.size() - 2];
  const auto leading = [](Shape shape) {
    return axes_of(shape, 0, std::max<size_t>(shape.size(), 2) - 2);
  };
  Shape a_batch = leading(a_shape);
  Shape b_batch = leading(b_shape);
  if (product(b_batch) == 1) {  // one tall product is quicker than many short ones
    m *= product(a_batch);
    a_batch = b_batch = Shape();
  }
  const size_t rank = std::max(a_batch.size(), b_batch.size());
  Dims batch(static_cast<int>(rank), 1);
  for (const Shape operand : {a_batch, b_batch}) {
    for (size_t i = 0; i < operand.size(); ++i) {
      if (operand[i] != 1) batch[rank - operand.size() + i] = operand[i];
    }
  }
  const Dims a_strides = broadcast_strides(a_batch, rank);
  const Dims b_strides = broadcast_strides(b_batch, rank);
  const auto factors = [&](int64_t item) {
    const Dims index = unravel(item, batch);
    return Factors<T>({a + offset_of(index, a_strides) * m * k, k},
                      {b + offset_of(index, b_strides) * k * n, n});
  };
  tiled_products<T>(call, product(batch), m, n, k, 1, factors, y, true);
}

template void parallel_gemm(const Call&, int64_t, int64_t, int64_t, float, Matrix<float>,
                            Matrix<float>, float*);
template void parallel_gemm(const Call&, int64_t, int64_t, int64_t, double, Matrix<double>,
                            Matrix<double>, double*);
template void matrix_product(const Call&, const float*, Shape, const float*, Shape, float*);
template void matrix_product(const Call&, const double*, Shape, const double*, Shape, double*);
template void matrix_product(const Call&, const int64_t*, Shape, const int64_t*, Shape, int64_t*);

Operators matmul_operators() {
  return {
      {"Gemm", by_type<general_product<float>, general_product<double>, integer_general_product>},
      {"MatMul", by_type<matmul<float>, matmul<double>, matmul<int64_t>>},
  };
}

}  // namespace tenon::portable
