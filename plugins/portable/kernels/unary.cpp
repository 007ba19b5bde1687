// Functions of one element: math, activations and casts.
#include <cmath>
#include <limits>

#include "core/operators.hpp"
#include "kernels/string_elements.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

template <class T, class R>
struct Piece {
  using Body = FunctionRef<void(const T* x, R* y, int64_t count)>;
};

/// Hands `body` the input and the output in pieces that stay in the cache.
template <class T, class R = T>
void for_each_piece(Call& call, int64_t cost, typename Piece<T, R>::Body body) {
  const T* x = call.read<T>(0);
  R* y = call.write<R>();
  call.parallel(size_of(call.out()), cost, [&](int64_t begin, int64_t end, int) {
    constexpr int64_t kPiece = 1024;
    for (int64_t at = begin; at < end; at += kPiece) {
      body(x + at, y + at, std::min(kPiece, end - at));
    }
  });
}

template <class T, class R = T, class F>
void map_elements(Call& call, F function) {
  for_each_piece<T, R>(call, 1, [function](const T* x, R* y, int64_t count) {
    const F local = function;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = local(x[i]);
  });
}

/// For functions that are rare or slow anyway: one loop serves them all.
void map_precisely(Call& call, FunctionRef<double(double)> function) {
  const auto apply = [&](const auto* x, auto* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) y[i] = function(x[i]);
  };
  if (call.in(0).dtype() == DType::Float32) return for_each_piece<float>(call, 16, apply);
  for_each_piece<double>(call, 16, apply);
}

template <double (*Function)(double)>
void precisely(Call& call) {
  map_precisely(call, [](double x) { return Function(x); });
}

/// For a generic lambda that is right for integers too.
template <class F>
void map_numbers(Call& call, F function) {
  with_number_type(call.in(0).dtype(),
                   [&](auto type) { map_elements<decltype(type)>(call, function); });
}

template <class F>
void map_reals(Call& call, F function) {
  if (call.in(0).dtype() == DType::Float64) return map_elements<double>(call, function);
  map_elements<float>(call, function);
}

/// Keeps a NaN, and lets `high` win over `low`.
template <class T>
T clipped(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <class T>
void clip_between(Call& call, T low, T high) {
  map_elements<T>(call, [=](T x) { return clipped(x, low, high); });
}

template <class T>
constexpr T kHighest =
    std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();

void clip(Call& call) {
  const DType dtype = call.in(0).dtype();
  with_number_type(dtype, [&](auto type) {
    using T = decltype(type);
    T high = std::numeric_limits<T>::max();
    T low = std::numeric_limits<T>::lowest();
    if constexpr (std::is_same_v<T, float>) {
      // A float16 keeps float32's limits, since it may be held as one.
      if (dtype == DType::BFloat16) high = 0x1.FEp127F;
      low = -high;
    }
    clip_between(call, call.scalar(1, low), call.scalar(2, high));
  });
}

void relu(Call& call) {
  with_number_type(call.in(0).dtype(),
                   [&](auto zero) { clip_between(call, zero, kHighest<decltype(zero)>); });
}

void absolute(Call& call) {
  map_numbers(call, [](auto x) {
    if constexpr (std::is_unsigned_v<decltype(x)>) {
      return x;
    } else if constexpr (std::is_integral_v<decltype(x)>) {
      return x < 0 ? -x : x;
    } else {
      return std::fabs(x);
    }
  });
}

double sign_of(double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }
double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
double softsign_of(double x) { return x / (1 + std::fabs(x)); }
double mish_of(double x) { return x * std::tanh(softplus_of(x)); }

template <class T, void (*Function)(const T*, T*, int64_t)>
void whole_arrays(Call& call) {
  for_each_piece<T>(call, 8, [](const T* x, T* y, int64_t count) { Function(x, y, count); });
}

/// Sigmoid, or with `TimesInput`, Swish.
template <class T, bool TimesInput>
void logistic(Call& call) {
  const T alpha = call.real("alpha", 1);
  for_each_piece<T>(call, 8, [alpha](const T* x, T* y, int64_t count) {
    const T factor = -alpha;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = factor * x[i];
    exp_all(y, y, count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = (TimesInput ? x[i] : 1) / (1 + y[i]);
  });
}

template <class T>
void gelu(Call& call) {
  const bool by_tanh = call.text("approximate") == "tanh";
  for_each_piece<T>(call, 8, [by_tanh](const T* x, T* y, int64_t count) {
    if (by_tanh) {
      const auto scale = static_cast<T>(std::sqrt(2 / M_PI));
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = scale * (x[i] + T(0.044715) * x[i] * x[i] * x[i]);
      tanh_all(y, y, count);
    } else {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = T(M_SQRT1_2) * x[i];
      erf_all(y, y, count);
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = T(0.5) * x[i] * (1 + y[i]);
  });
}

void leaky_relu(Call& call) {
  map_reals(call, [alpha = call.real("alpha")](auto x) { return x < 0 ? alpha * x : x; });
}

void hard_sigmoid(Call& call) {
  map_reals(call, [alpha = call.real("alpha"), beta = call.real("beta")](auto x) {
    return clipped<decltype(x)>(alpha * x + beta, 0, 1);
  });
}

void hard_swish(Call& call) {
  map_reals(call, [](auto x) { return x * clipped<decltype(x)>(x / 6 + 0.5F, 0, 1); });
}

/// Elu too, which has no gamma.
void selu(Call& call) {
  const double alpha = call.real("alpha");
  const double gamma = call.real("gamma", 1);
  map_precisely(call, [=](double x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

void celu(Call& call) {
  const double alpha = call.real("alpha");
  map_precisely(call, [=](double x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

void thresholded_relu(Call& call) {
  const double alpha = call.real("alpha");
  map_precisely(call, [=](double x) { return x > alpha ? x : 0; });
}

void shrink(Call& call) {
  const double bias = call.real("bias");
  const double limit = call.real("lambd");
  map_precisely(call, [=](double x) {
    if (x < -limit) return x + bias;
    return x > limit ? x - bias : 0;
  });
}

template <class T>
void is_nan(Call& call) {
  map_elements<T, bool>(call, [](T x) { return std::isnan(x); });
}

template <class T>
void is_infinite(Call& call) {
  const bool negative = call.flag("detect_negative");
  const bool positive = call.flag("detect_positive");
  map_elements<T, bool>(call, [=](T x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

/// Not and BitwiseNot, on bytes.
void invert(Call& call) {
  const char* x = call.in_bytes(0);
  char* y = call.out_bytes();
  const bool logical = call.out().dtype() == DType::Bool;
  const size_t count = call.out().byte_size();
  for (size_t i = 0; i < count; ++i) y[i] = static_cast<char>(logical ? x[i] == 0 : ~x[i]);
}

void cast(Call& call) {
  if (call.in(0).dtype() == DType::String || call.out().dtype() == DType::String) {
    return cast_strings(call);
  }
  if (call.flag("unrounded")) {
    std::copy_n(call.read<float>(0), size_of(call.out()), call.write<float>());
    return;
  }
  Rounding rounding;
  rounding.saturate = call.integer("saturate", 1) != 0;
  if (call.text("round_mode") == "down") rounding.exponent_mode = Rounding::Mode::Down;
  if (call.text("round_mode") == "nearest") rounding.exponent_mode = Rounding::Mode::Nearest;
  // A float16 may be held in float32, and a cast to a wider float does not round it first.
  const DType to = call.out().dtype();
  if (call.in(0).dtype() == DType::Float16 && (to == DType::Float32 || to == DType::Float64)) {
    return call.convert_all(DType::Float32, call.read<float>(0), to, call.out_bytes(),
                            size_of(call.out()));
  }
  call.convert_all(call.in(0).dtype(), call.in_bytes(0), to, call.out_bytes(), size_of(call.out()),
                   rounding);
}

}  // namespace

Operators unary_operators() {
  return {
      {"Abs", absolute},
      {"Acos", precisely<std::acos>},
      {"Acosh", precisely<std::acosh>},
      {"Asin", precisely<std::asin>},
      {"Asinh", precisely<std::asinh>},
      {"Atan", precisely<std::atan>},
      {"Atanh", precisely<std::atanh>},
      {"BitwiseNot", invert},
      {"Cast", cast, nullptr, true},
      {"Ceil", precisely<std::ceil>},
      {"Celu", celu},
      {"Clip", clip},
      {"Cos", precisely<std::cos>},
      {"Cosh", precisely<std::cosh>},
      {"Elu", selu},
      {"Erf", by_type<whole_arrays<float, erf_all>, whole_arrays<double, erf_all>>},
      {"Exp", precisely<std::exp>},
      {"Floor", precisely<std::floor>},
      {"Gelu", by_type<gelu<float>, gelu<double>>},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"IsInf", by_type<is_infinite<float>, is_infinite<double>>},
      {"IsNaN", by_type<is_nan<float>, is_nan<double>>},
      {"LeakyRelu", leaky_relu},
      {"Log", precisely<std::log>},
      {"Mish", precisely<mish_of>},
      {"Neg", [](Call& call) { map_numbers(call, [](auto x) { return -x; }); }},
      {"Not", invert},
      {"Reciprocal", [](Call& call) { map_reals(call, [](auto x) { return 1 / x; }); }},
      {"Relu", relu},
      {"Round", precisely<std::nearbyint>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", by_type<logistic<float, false>, logistic<double, false>>},
      {"Sign", precisely<sign_of>},
      {"Sin", precisely<std::sin>},
      {"Sinh", precisely<std::sinh>},
      {"Softplus", precisely<softplus_of>},
      {"Softsign", precisely<softsign_of>},
      {"Sqrt", [](Call& call) { map_reals(call, [](auto x) { return std::sqrt(x); }); }},
      {"Swish", by_type<logistic<float, true>, logistic<double, true>>},
      {"Tan", precisely<std::tan>},
      {"Tanh", by_type<whole_arrays<float, tanh_all>, whole_arrays<double, tanh_all>>},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace tenon::portable
