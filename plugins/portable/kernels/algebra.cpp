// Einsum, as a chain of batched matrix products, determinants and inverses.
#include <bitset>
#include <cmath>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

/// A letter is its own label. Those of an ellipsis follow, from its last axis.
constexpr int kFirstEllipsisLabel = 128;
constexpr int kLabelCount = kFirstEllipsisLabel + kMaxRank;
using LabelSet = std::bitset<kLabelCount>;
using ByLabel = std::array<int64_t, kLabelCount>;

Dims labels_of(std::string_view term, int rank) {
  Dims labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] != '.') {
      labels.push_back(term[i]);
      continue;
    }
    for (int hidden = rank - static_cast<int>(term.size() - 3); hidden > 0; --hidden) {
      labels.push_back(kFirstEllipsisLabel + hidden - 1);
    }
    i += 2;
  }
  return labels;
}

/// An operand or a partial result. It lacks the labels along which it does not vary.
struct Factor {
  Factor(const void* elements, const Dims& labels, Shape shape) : data(elements) {
    const Dims dense = dense_strides(shape);
    for (int axis = 0; axis < labels.size(); ++axis) {
      if (shape[axis] == 1) continue;
      has.set(labels[axis]);
      strides[labels[axis]] += dense[axis];  // a repeated label walks the diagonal
    }
  }

  const void* data;
  LabelSet has;
  ByLabel strides = {};
};

Dims labels_in(std::initializer_list<LabelSet> groups) {
  Dims labels;
  for (const LabelSet& group : groups) {
    for (int label = 0; label < kLabelCount; ++label) {
      if (group[label]) labels.push_back(label);
    }
  }
  return labels;
}

Dims look_up(const ByLabel& table, const Dims& labels) {
  Dims found;
  for (const int64_t label : labels) found.push_back(table[label]);
  return found;
}

/// Multiplies two factors, and sums over the labels that are not `kept`.
template <class T>
Factor contract(Call& call, const ByLabel& sizes, const Factor& a, const Factor& b,
                const LabelSet& kept) {
  const LabelSet batch = a.has & b.has & kept;
  const LabelSet rows = a.has & ~b.has & kept;
  const LabelSet columns = b.has & ~a.has & kept;
  const LabelSet summed = (a.has | b.has) & ~kept;
  const auto count = [&](const LabelSet& group) {
    return checked_product(look_up(sizes, labels_in({group})));
  };
  const auto arranged = [&](const Factor& factor, const Dims& labels) {
    const Dims shape = look_up(sizes, labels);
    const Dims strides = look_up(factor.strides, labels);
    if (Shape(strides) == Shape(dense_strides(shape))) return static_cast<const T*>(factor.data);
    T* dense = call.temporary<T>(shape);
    copy_strided(call, shape, sizeof(T), factor.data, strides, dense);
    return static_cast<const T*>(dense);
  };
  const Dims labels = labels_in({batch, rows, columns});
  const Dims shape = look_up(sizes, labels);
  T* y = call.temporary<T>(shape);
  matrix_product(call, arranged(a, labels_in({batch, rows, summed})),
                 Dims{count(batch), count(rows), count(summed)},
                 arranged(b, labels_in({batch, summed, columns})),
                 Dims{count(batch), count(summed), count(columns)}, y);
  return {y, labels, shape};
}

template <class T>
void einsum(Call& call) {
  std::string_view equation = call.text("equation");
  const Dims output = labels_of(equation.substr(equation.find("->") + 2), call.out().rank());
  ByLabel sizes;
  sizes.fill(1);
  std::vector<Factor> factors;
  for (size_t i = 0; i < call.node().inputs().size(); ++i) {
    const Value input = call.in(i);
    const size_t end = equation.find_first_of(",-");
    const Dims labels = labels_of(equation.substr(0, end), input.rank());
    equation.remove_prefix(end + 1);
    factors.emplace_back(call.read<T>(i), labels, input.shape());
    for (int axis = 0; axis < labels.size(); ++axis) {
      if (input.dim(axis) != 1) sizes[labels[axis]] = input.dim(axis);
    }
  }

  const T one = 1;
  const Factor unit(&one, {}, {});
  Factor result = unit;
  for (size_t i = 0; i < factors.size(); ++i) {
    // A factor that shares no label with the product so far would make an outer product.
    const auto linked = std::find_if(factors.begin() + i, factors.end(), [&](const Factor& factor) {
      return (factor.has & result.has).any();
    });
    if (linked != factors.end()) std::iter_swap(factors.begin() + i, linked);
    LabelSet kept;
    for (const int64_t label : output) kept.set(label);
    for (size_t later = i + 1; later < factors.size(); ++later) kept |= factors[later].has;
    // A label that only this operand has is cheapest to sum before the product.
    Factor next = factors[i];
    if ((next.has & ~(kept | result.has)).any()) {
      next = contract<T>(call, sizes, next, unit, kept | result.has);
    }
    result = i == 0 ? next : contract<T>(call, sizes, result, next, kept);
  }
  copy_strided(call, call.out().shape(), sizeof(T), result.data, look_up(result.strides, output),
               call.write<T>());
}

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant_of(double* matrix, int64_t n) {
  double result = 1;
  for (int64_t column = 0; column < n; ++column) {
    double* top = matrix + column * n;
    double* pivot = top;
    for (double* row = top + n; row < matrix + n * n; row += n) {
      if (std::fabs(row[column]) > std::fabs(pivot[column])) pivot = row;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + n, pivot);
      result = -result;
    }
    result *= top[column];
    for (double* row = top + n; top[column] != 0 && row < matrix + n * n; row += n) {
      const double factor = row[column] / top[column];
      for (int64_t i = column + 1; i < n; ++i) row[i] -= factor * top[i];
    }
  }
  return result;
}

void determinant(Call& call) {
  const Value input = call.in(0);
  const int64_t n = input.dim(-1);
  auto* matrices = call.temporary<double>(input.shape());
  std::copy_n(call.read<double>(0), size_of(input), matrices);
  auto* y = call.write<double>();
  call.parallel(size_of(call.out()), n * n * n, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) y[i] = determinant_of(matrices + i * n * n, n);
  });
}

/// By Gauss-Jordan elimination with partial pivoting, which overwrites the matrix. A singular one
/// gives infinities and NaNs.
void invert_matrix(double* matrix, int64_t n, double* inverse) {
  std::fill_n(inverse, n * n, 0.0);
  for (int64_t i = 0; i < n; ++i) inverse[i * n + i] = 1;
  for (int64_t column = 0; column < n; ++column) {
    int64_t pivot = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::fabs(matrix[row * n + column]) > std::fabs(matrix[pivot * n + column])) pivot = row;
    }
    const double divisor = matrix[pivot * n + column];
    for (double* side : {matrix, inverse}) {
      for (int64_t i = 0; i < n; ++i) {
        std::swap(side[column * n + i], side[pivot * n + i]);
        side[column * n + i] /= divisor;
      }
    }
    for (int64_t row = 0; row < n; ++row) {
      if (row == column) continue;
      const double factor = matrix[row * n + column];
      for (double* side : {matrix, inverse}) {
        for (int64_t i = 0; i < n; ++i) side[row * n + i] -= factor * side[column * n + i];
      }
    }
  }
}

void inverse_matrices(Call& call) {
  const int64_t n = call.in(0).dim(-1);
  const int64_t count = size_of(call.in(0));
  auto* matrices = call.temporary<double>({count});
  std::copy_n(call.read<double>(0), count, matrices);
  auto* y = call.write<double>();
  call.parallel(count / (n * n), 2 * n * n * n, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) invert_matrix(matrices + i * n * n, n, y + i * n * n);
  });
}

}  // namespace

Operators algebra_operators() {
  return {
      {"com.microsoft::Inverse", inverse_matrices},
      {"Det", determinant},
      {"Einsum", by_type<einsum<float>, einsum<double>, einsum<int64_t>>},
  };
}

}  // namespace tenon::portable
