// Elementwise operators of several inputs, with broadcasting.
#include <cstring>
#include <functional>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/arithmetic.hpp"
#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

template <class T, class R>
using RowFunction = void (*)(const T* a, int64_t a_step, const T* b, int64_t b_step, R* y,
                             int64_t count);

/// Steps are 0 or 1. `y` may be `a`.
template <class F, class T, class R>
void apply_to_row(const T* a, int64_t a_step, const T* b, int64_t b_step, R* y, int64_t count) {
  const F function;
  // Only float32 arithmetic is worth the time that three vector loops take to compile.
  if constexpr (std::is_same_v<R, float>) {
    if (a_step == 1 && b_step == 1) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = function(a[i], b[i]);
      return;
    }
    if (a_step == 1) {
      const T right = *b;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = function(a[i], right);
      return;
    }
    if (b_step == 1) {
      const T left = *a;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = function(left, b[i]);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) y[i] = function(a[i * a_step], b[i * b_step]);
}

/// Folds two or more inputs from the left.
template <class T, class R>
R* fold_inputs(Call& call, RowFunction<T, R> function) {
  const Shape shape = call.out().shape();
  const int64_t count = product(shape);
  R* y = call.write<R>();
  const T* a = call.read<T>(0);
  Shape a_shape = call.in(0).shape();
  for (size_t i = 1; i < call.node().inputs().size(); ++i) {
    const T* b = call.read<T>(i);
    const int64_t a_count = product(a_shape);
    const int64_t b_count = size_of(call.in(i));
    if ((a_count == count || a_count == 1) && (b_count == count || b_count == 1)) {
      const int64_t a_step = a_count == count ? 1 : 0;
      const int64_t b_step = b_count == count ? 1 : 0;
      call.parallel(count, 1, [&](int64_t begin, int64_t end, int) {
        function(a + begin * a_step, a_step, b + begin * b_step, b_step, y + begin, end - begin);
      });
    } else {
      for_each_row(call, shape,
                   {broadcast_strides(a_shape, shape.size()),
                    broadcast_strides(call.in(i).shape(), shape.size())},
                   [&](const Row& row) {
                     function(a + row.offset[0], row.step[0], b + row.offset[1], row.step[1],
                              y + row.at, row.count);
                   });
    }
    if constexpr (std::is_same_v<T, R>) a = y;
    a_shape = shape;
  }
  return y;
}

template <class F, class T, class R = T>
void combine(Call& call) {
  fold_inputs<T, R>(call, apply_to_row<F, T, R>);
}

template <class F>
void arithmetic(Call& call) {
  if (call.node().inputs().size() == 1) return copy_input(call);
  by_type<combine<F, float>, combine<F, double>, combine<F, int64_t>, combine<F, uint64_t>>(call);
}

template <class F>
constexpr Kernel comparison = by_type<combine<F, float, bool>, combine<F, double, bool>,
                                      combine<F, int64_t, bool>, combine<F, uint64_t, bool>>;

void equal_elements(Call& call) {
  if (call.in(0).dtype() == DType::String) return equal_strings(call);
  comparison<std::equal_to<>>(call);
}

template <class T>
void check_divisor(T b) {
  if (b == 0) reject("integer division by zero");
}

struct Quotient {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) check_divisor(b);
    if constexpr (std::is_same_v<T, int64_t>) {
      if (b == -1) return -a;  // the division would trap on the lowest int64
    }
    return a / b;
  }
};

/// Has the dividend's sign, or with `Floored`, the divisor's.
template <bool Floored>
struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    T rest = 0;
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
    } else {
      check_divisor(b);
      if (std::is_unsigned_v<T> || b != T(-1)) rest = a % b;
    }
    if constexpr (Floored && std::is_signed_v<T>) {
      if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    }
    return rest;
  }
};

template <class F>
constexpr Kernel remainder_kernel =
    by_type<combine<F, double>, combine<F, double>, combine<F, int64_t>, combine<F, uint64_t>>;

void modulo(Call& call) {
  if (call.flag("fmod")) return remainder_kernel<Remainder<false>>(call);
  remainder_kernel<Remainder<true>>(call);
}

struct Power {
  double operator()(double a, double b) const { return std::pow(a, b); }
  float operator()(float a, float b) const {
    if (b == 2) return a * a;
    return b == 3 ? a * a * a : std::pow(a, b);
  }
  int64_t operator()(int64_t a, int64_t b) const {
    if (b < 0 && a == 0) reject("integer zero is raised to a negative power");
    if (b < 0 && a != 1 && a != -1) return 0;
    int64_t result = 1;
    for (auto bits = static_cast<uint64_t>(b); bits != 0; bits >>= 1, a *= a) {
      if ((bits & 1) != 0) result *= a;
    }
    return result;
  }
};

void power(Call& call) {
  const DType base = call.in(0).dtype();
  const DType exponent = call.in(1).dtype();
  if (!is_floating(base) && !is_floating(exponent)) return combine<Power, int64_t>(call);
  if (base == DType::Float32 && exponent == DType::Float32) return combine<Power, float>(call);
  combine<Power, double>(call);
}

struct Leak {
  template <class T>
  T operator()(T x, T slope) const {
    return x >= T() ? x : x * slope;
  }
};

struct ShiftLeft {
  uint64_t operator()(uint64_t a, uint64_t b) const { return b < 64 ? a << b : 0; }
};

struct ShiftRight {
  uint64_t operator()(uint64_t a, uint64_t b) const { return b < 64 ? a >> b : 0; }
};

void bit_shift(Call& call) {
  if (call.text("direction") == "LEFT") return combine<ShiftLeft, uint64_t>(call);
  combine<ShiftRight, uint64_t>(call);
}

template <class T>
void mean_of_inputs(Call& call) {
  const size_t inputs = call.node().inputs().size();
  if (inputs == 1) return copy_input(call);
  T* y = fold_inputs<T, T>(call, apply_to_row<std::plus<>, T, T>);
  const int64_t count = size_of(call.out());
  for (int64_t i = 0; i < count; ++i) y[i] /= static_cast<T>(inputs);
}

void where(Call& call) {
  const Shape shape = call.out().shape();
  const auto strides = [&](int i) { return broadcast_strides(call.in(i).shape(), shape.size()); };
  const char* condition = call.in_bytes(0);
  const std::array<const char*, 3> operands = {condition, call.in_bytes(1), call.in_bytes(2)};
  char* y = call.out_bytes();
  with_size(call.width(), [&](auto word) {
    constexpr int64_t kSize = sizeof(word);
    for_each_row(call, shape, {strides(0), strides(1), strides(2)}, [&](const Row& row) {
      for (int64_t i = 0; i < row.count; ++i) {
        const int from = condition[row.offset[0] + i * row.step[0]] != 0 ? 1 : 2;
        std::memcpy(y + (row.at + i) * kSize,
                    operands[from] + (row.offset[from] + i * row.step[from]) * kSize, kSize);
      }
    });
  });
}

}  // namespace

Operators binary_operators() {
  return {
      {"Add", arithmetic<std::plus<>>},
      {"And", combine<std::logical_and<>, int64_t, bool>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", combine<std::bit_and<>, int64_t>},
      {"BitwiseOr", combine<std::bit_or<>, int64_t>},
      {"BitwiseXor", combine<std::bit_xor<>, int64_t>},
      {"Div", arithmetic<Quotient>},
      {"Equal", equal_elements, nullptr, true},
      {"Greater", comparison<std::greater<>>},
      {"GreaterOrEqual", comparison<std::greater_equal<>>},
      {"Less", comparison<std::less<>>},
      {"LessOrEqual", comparison<std::less_equal<>>},
      {"Max", arithmetic<Larger>},
      {"Mean", by_type<mean_of_inputs<float>, mean_of_inputs<double>>},
      {"Min", arithmetic<Smaller>},
      {"Mod", modulo},
      {"Mul", arithmetic<std::multiplies<>>},
      {"Or", combine<std::logical_or<>, int64_t, bool>},
      {"PRelu", arithmetic<Leak>},
      {"Pow", power},
      {"Sub", arithmetic<std::minus<>>},
      {"Sum", arithmetic<std::plus<>>},
      moving("Where", where),
      {"Xor", combine<std::not_equal_to<>, int64_t, bool>},
  };
}

}  // namespace tenon::portable
