// The products that the quantised operators and Einsum share with the plain ones.
#pragma once

#include "core/call.hpp"
#include "math/gemm.hpp"

namespace tenon::portable {

/// gemm() on all allowed threads, into a dense `c`.
template <class T>
void parallel_gemm(const Call& call, int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a,
                   Matrix<T> b, T* c);

/// MatMul, with its broadcasting and its rules for vectors.
template <class T>
void matrix_product(const Call& call, const T* a, Shape a_shape, const T* b, Shape b_shape, T* y);

/// Conv of the node's first input and output shapes and its attributes. `bias` may be null.
template <class T>
void convolve(Call& call, const T* x, const T* weights, Shape weights_shape, const T* bias, T* y);

/// Cuts `size` into even pieces of at most `largest`, a multiple of the widest vector kernel.
inline int64_t tile_size(int64_t size, int64_t largest) {
  constexpr int64_t kMultiple = 24;
  if (size <= largest) return std::max<int64_t>(size, 1);
  return ceil_div(ceil_div(size, ceil_div(size, largest)), kMultiple) * kMultiple;
}

}  // namespace tenon::portable
