// Reductions, global pools, and the other operators that work along one axis.
#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/arithmetic.hpp"

namespace tenon::portable {
namespace {

enum class Reduction { Sum, Mean, SumSquare, L1, L2, Lp, LogSum, LogSumExp, Product, Max, Min };

/// Floats add up in double.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

template <class T, class F>
Total<T> sum_of(const T* x, int64_t count, F term) {
  Total<T> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(static_cast<Total<T>>(x[i]));
  return sum;
}

template <class T, class F>
T fold_row(const T* x, int64_t count, T result, F function) {
  for (int64_t i = 0; i < count; ++i) result = function(result, x[i]);
  return result;
}

/// The lowest and highest values of `dtype`, which are the maximum and minimum of nothing.
template <class T>
std::pair<T, T> bounds_of(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return {-INFINITY, INFINITY};
  } else {
    return integer_range<T>(dtype);
  }
}

template <class T>
struct RowReducer {
  Reduction kind;
  std::pair<T, T> bounds;
  double p;

  T operator()(const T* x, int64_t count) const {
    const auto same = [](auto v) { return v; };
    const auto square = [](auto v) { return v * v; };
    switch (kind) {
      case Reduction::Sum:
        return sum_of(x, count, same);
      case Reduction::Mean:
        if (std::is_integral_v<T> && count == 0) return 0;
        return sum_of(x, count, same) / static_cast<Total<T>>(count);
      case Reduction::SumSquare:
        return sum_of(x, count, square);
      case Reduction::L1:
        return sum_of(x, count, [](auto v) { return v > 0 ? v : -v; });
      case Reduction::Product:
        return fold_row<T>(x, count, 1, [](T a, T b) { return a * b; });
      case Reduction::Max:
        return fold_row(x, count, bounds.first, Larger());
      case Reduction::Min:
        return fold_row(x, count, bounds.second, Smaller());
      default:
        if constexpr (std::is_floating_point_v<T>) return real_result(x, count);
        return 0;
    }
  }

  double real_result(const T* x, int64_t count) const {
    if (kind == Reduction::L2) return std::sqrt(sum_of(x, count, [](double v) { return v * v; }));
    if (kind == Reduction::LogSum) return std::log(sum_of(x, count, [](double v) { return v; }));
    if (kind == Reduction::Lp) {
      return std::pow(sum_of(x, count, [&](double v) { return std::pow(std::fabs(v), p); }), 1 / p);
    }
    const double largest = fold_row(x, count, bounds.first, Larger());
    if (!std::isfinite(largest)) return largest;
    return largest + std::log(sum_of(x, count, [=](double v) { return std::exp(v - largest); }));
  }
};

/// `reduced` holds 1 for each axis that goes.
template <class T>
void reduce_rows(Call& call, Reduction kind, const Dims& reduced) {
  const Value input = call.in(0);
  Dims order;
  for (const int64_t last : {0, 1}) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (reduced[axis] == last) order.push_back(axis);
    }
  }
  const auto* x =
      static_cast<const T*>(transposed(call, input.shape(), order, sizeof(T), call.read<T>(0)));
  T* y = call.write<T>();
  const int64_t rows = size_of(call.out());
  const int64_t length = size_of(input) / rows;
  const RowReducer<T> reducer = {kind, bounds_of<T>(input.dtype()),
                                 static_cast<double>(call.integer("p", 2))};
  call.parallel(rows, 2 * length, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) y[row] = reducer(x + row * length, length);
  });
}

void reduce_axes(Call& call, Reduction kind, const Dims& reduced) {
  const DType dtype = call.in(0).dtype();
  const bool needs_reals = kind == Reduction::L2 || kind == Reduction::Lp ||
                           kind == Reduction::LogSum || kind == Reduction::LogSumExp;
  with_number_type(needs_reals && !is_floating(dtype) ? DType::Float64 : dtype,
                   [&](auto type) { reduce_rows<decltype(type)>(call, kind, reduced); });
}

template <Reduction Kind>
void reduce_listed(Call& call) {
  const int rank = call.in(0).rank();
  const Shape axes = call.list(1);
  Dims reduced(rank, axes.empty() && !call.flag("noop_with_empty_axes") ? 1 : 0);
  for (const int64_t axis : axes) reduced[checked_index(axis, rank)] = 1;
  reduce_axes(call, Kind, reduced);
}

template <Reduction Kind>
void global_pool(Call& call) {
  Dims reduced(call.in(0).rank(), 1);
  reduced[0] = reduced[1] = 0;
  reduce_axes(call, Kind, reduced);
}

/// The place of the first or last extreme of a line. NaN counts as the extreme, as in NumPy.
template <class T>
int64_t find_extreme(const T* x, const Around& around, bool largest, bool last) {
  const auto beats = [largest](T a, T b) {
    return (largest ? a > b : a < b) || (is_not_a_number(a) && !is_not_a_number(b));
  };
  int64_t best = 0;
  for (int64_t i = 1; i < around.length; ++i) {
    const T held = x[best * around.inner];
    const T next = x[i * around.inner];
    if (last ? !beats(held, next) : beats(next, held)) best = i;
  }
  return best;
}

void arg_extreme(Call& call) {
  const Around around(call.in(0).shape(), call.integer("axis"));
  const bool largest = call.node().op() == "ArgMax";
  const bool last = call.flag("select_last_index");
  auto* y = call.write<int64_t>();
  with_number_type(call.in(0).dtype(), [&](auto type) {
    const auto* x = call.read<decltype(type)>(0);
    call.parallel(around.lines(), around.length, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        y[line] = find_extreme(x + around.start(line), around, largest, last);
      }
    });
  });
}

void hardmax(Call& call) {
  const Around around(call.in(0).shape(), call.integer("axis"));
  const auto* x = call.read<double>(0);
  bool* y = call.write<bool>();
  std::fill_n(y, size_of(call.out()), false);
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t start = around.start(line);
    y[start + find_extreme(x + start, around, true, false) * around.inner] = true;
  }
}

template <class T>
void cumulate(Call& call) {
  const Around around(call.in(0).shape(),
                      checked_index(call.scalar<int64_t>(1), call.in(0).rank()));
  const bool multiply = call.node().op() == "CumProd";
  const bool exclusive = call.flag("exclusive");
  const bool reverse = call.flag("reverse");
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t start = around.start(line);
    T total = multiply ? 1 : 0;
    for (int64_t i = 0; i < around.length; ++i) {
      const int64_t at = start + (reverse ? around.length - 1 - i : i) * around.inner;
      const T next = multiply ? total * x[at] : total + x[at];
      y[at] = exclusive ? total : next;
      total = next;
    }
  }
}

}  // namespace

Operators reduce_operators() {
  constexpr Kernel kCumulate = by_type<cumulate<float>, cumulate<double>, cumulate<int64_t>>;
  return {
      {"ArgMax", arg_extreme},
      {"ArgMin", arg_extreme},
      {"CumProd", kCumulate},
      {"CumSum", kCumulate},
      {"GlobalAveragePool", global_pool<Reduction::Mean>},
      {"GlobalLpPool", global_pool<Reduction::Lp>},
      {"GlobalMaxPool", global_pool<Reduction::Max>},
      {"Hardmax", hardmax},
      {"ReduceL1", reduce_listed<Reduction::L1>},
      {"ReduceL2", reduce_listed<Reduction::L2>},
      {"ReduceLogSum", reduce_listed<Reduction::LogSum>},
      {"ReduceLogSumExp", reduce_listed<Reduction::LogSumExp>},
      {"ReduceMax", reduce_listed<Reduction::Max>},
      {"ReduceMean", reduce_listed<Reduction::Mean>},
      {"ReduceMin", reduce_listed<Reduction::Min>},
      {"ReduceProd", reduce_listed<Reduction::Product>},
      {"ReduceSum", reduce_listed<Reduction::Sum>},
      {"ReduceSumSquare", reduce_listed<Reduction::SumSquare>},
  };
}

}  // namespace tenon::portable
