// Functions of one vector.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_FUNCTIONS_INL
#undef TENON_ONEDNN_FUNCTIONS_INL
#else
#define TENON_ONEDNN_FUNCTIONS_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cfloat>

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zero()), small, splat(1)), hn::Add(small, splat(1)));
}

/// x * sigmoid(t)
HWY_INLINE Vector gated(Vector x, Vector t) {
  const Vector large =
      hn::IfThenElse(hn::Lt(t, splat(-88)), splat(kInfinity), exp_of_negative(hn::Neg(t)));
  return hn::Div(x, hn::Add(large, splat(1)));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector small = exp_of_negative(hn::Mul(size, splat(-2)));
  const Vector far = hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small));
  // Near 0 the subtraction above cancels, and the Taylor series does not.
  const Vector square = hn::Mul(x, x);
  Vector near = hn::MulAdd(square, splat(-17.0F / 315), splat(2.0F / 15));
  near = hn::MulAdd(hn::MulAdd(near, square, splat(-1.0F / 3)), square, splat(1));
  return hn::IfThenElse(hn::Lt(size, splat(0.2F)), hn::Mul(near, x), hn::CopySignToAbs(far, x));
}

/// By Abramowitz and Stegun's 7.1.28, erfc(z) = p(z)^-16, with z = |x| / sqrt(2) folded into p.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Abs(x);
  Vector p = hn::MulAdd(size, splat(5.3829750e-6F), splat(4.8890636e-5F));
  p = hn::MulAdd(p, size, splat(3.8003575e-5F));
  p = hn::MulAdd(p, size, splat(3.2776263e-3F));
  p = hn::MulAdd(p, size, splat(2.1141006e-2F));
  p = hn::MulAdd(p, size, splat(4.9867347e-2F));
  p = hn::MulAdd(p, size, splat(1));
  p = hn::Mul(p, p);
  p = hn::Mul(p, p);
  p = hn::Mul(p, p);
  const Vector tail = hn::Div(splat(0.5F), hn::Mul(p, p));
  // Far to the left this cancels to 0, as the form with erf does.
  return hn::Mul(x, hn::Add(splat(0.5F), hn::CopySignToAbs(hn::Sub(splat(0.5F), tail), x)));
}

/// By Abramowitz and Stegun's 7.1.26, and near 0, where that cancels, by the Taylor series.
HWY_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector t = hn::Div(splat(1), hn::MulAdd(size, splat(0.3275911F), splat(1)));
  Vector far = hn::MulAdd(t, splat(1.061405429F), splat(-1.453152027F));
  far = hn::MulAdd(far, t, splat(1.421413741F));
  far = hn::MulAdd(far, t, splat(-0.284496736F));
  far = hn::MulAdd(far, t, splat(0.254829592F));
  far = hn::NegMulAdd(hn::Mul(far, t), exp_of_negative(hn::Neg(square)), splat(1));
  Vector near = hn::MulAdd(square, splat(-0.0268661706F), splat(0.112837917F));
  near = hn::MulAdd(hn::MulAdd(near, square, splat(-0.376126389F)), square, splat(1.12837917F));
  return hn::IfThenElse(hn::Lt(size, splat(0.25F)), hn::Mul(near, x), hn::CopySignToAbs(far, x));
}

/// `quick` in the lanes where `x` lies in [low, high], and the C library's answer in the others.
HWY_INLINE Vector within(float low, float high, Vector x, Vector quick, float (*exact)(float)) {
  if (hn::AllTrue(Floats(), hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))))) return quick;
  float given[kLanes];
  float result[kLanes];
  store(x, given);
  store(quick, result);
  for (size_t i = 0; i < kLanes; ++i) {
    if (!(given[i] >= low && given[i] <= high)) result[i] = exact(given[i]);
  }
  return load(result);
}

HWY_INLINE Vector exponential(Vector x) {
  // Masked scores lie far below the range, and are too common for the slow path.
  const auto vanishes = hn::Lt(x, splat(-104));
  const Vector rest = hn::IfThenZeroElse(vanishes, x);
  return hn::IfThenZeroElse(vanishes, within(-86, 88, rest, exp_of_negative(rest), ::expf));
}

/// exp(x) - 1, for x <= 0.
HWY_INLINE Vector exp_less_one(Vector x) {
  Vector near = hn::MulAdd(x, splat(1.0F / 120), splat(1.0F / 24));
  near = hn::MulAdd(hn::MulAdd(near, x, splat(1.0F / 6)), x, splat(0.5F));
  near = hn::Mul(hn::MulAdd(near, x, splat(1)), x);
  return hn::IfThenElse(hn::Gt(x, splat(-0.15F)), near, hn::Sub(exp_of_negative(x), splat(1)));
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector rest = hn::Log1p(Floats(), exp_of_negative(hn::Neg(hn::Abs(x))));
  return hn::Add(clamp(x, zero(), splat(kInfinity)), rest);
}

template <Function kFunction>
HWY_INLINE Vector apply(Vector x, Vector alpha, Vector beta) {
  using F = Function;
  // Highway's reduction of an angle loses digits beyond this.
  constexpr float kWidestAngle = 8000;
  if constexpr (kFunction == F::Clamp) return clamp(x, alpha, beta);
  if constexpr (kFunction == F::LeakyRelu) return leak(x, alpha);
  if constexpr (kFunction == F::Elu) {
    return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(alpha, exp_less_one(x)), x);
  }
  if constexpr (kFunction == F::Selu) return hn::Mul(beta, apply<F::Elu>(x, alpha, beta));
  if constexpr (kFunction == F::Celu) {
    return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(alpha, exp_less_one(hn::Div(x, alpha))), x);
  }
  if constexpr (kFunction == F::ThresholdedRelu) return hn::IfThenElseZero(hn::Gt(x, alpha), x);
  if constexpr (kFunction == F::HardSigmoid) {
    return clamp(hn::MulAdd(x, alpha, beta), zero(), splat(1));
  }
  if constexpr (kFunction == F::HardSwish) {
    return hn::Mul(x, apply<F::HardSigmoid>(x, splat(1.0F / 6), splat(0.5F)));
  }
  if constexpr (kFunction == F::Sigmoid) return sigmoid(x);
  if constexpr (kFunction == F::Swish) return gated(x, hn::Mul(x, alpha));
  if constexpr (kFunction == F::Tanh) return hyperbolic_tangent(x);
  if constexpr (kFunction == F::Gelu) return gelu(x);
  if constexpr (kFunction == F::GeluTanh) {
    // (1 + tanh(u)) / 2 is 1 - sigmoid(-2u), and both cancel to 0 far to the left.
    const Vector slope = hn::MulAdd(hn::Mul(x, x), splat(-0.0713548163F), splat(-1.59576912F));
    return hn::Mul(x, hn::Sub(splat(1), gated(splat(1), hn::Mul(x, slope))));
  }
  if constexpr (kFunction == F::Softplus) return softplus(x);
  if constexpr (kFunction == F::Mish) return hn::Mul(x, hyperbolic_tangent(softplus(x)));
  if constexpr (kFunction == F::Softsign) return hn::Div(x, hn::Add(hn::Abs(x), splat(1)));
  if constexpr (kFunction == F::Erf) return error_function(x);
  if constexpr (kFunction == F::Exp) return exponential(x);
  if constexpr (kFunction == F::Log)
    return within(FLT_MIN, FLT_MAX, x, hn::Log(Floats(), x), ::logf);
  if constexpr (kFunction == F::Sin) {
    return within(-kWidestAngle, kWidestAngle, x, hn::Sin(Floats(), x), ::sinf);
  }
  if constexpr (kFunction == F::Cos) {
    return within(-kWidestAngle, kWidestAngle, x, hn::Cos(Floats(), x), ::cosf);
  }
  if constexpr (kFunction == F::Sqrt) return hn::Sqrt(x);
  if constexpr (kFunction == F::Neg) return hn::Neg(x);
  if constexpr (kFunction == F::Abs) return hn::Abs(x);
  if constexpr (kFunction == F::Reciprocal) return hn::Div(splat(1), x);
  if constexpr (kFunction == F::Floor) return hn::Floor(x);
  if constexpr (kFunction == F::Ceil) return hn::Ceil(x);
  if constexpr (kFunction == F::Round) return hn::Round(x);
  if constexpr (kFunction == F::Sign) {
    return hn::IfThenElse(hn::Gt(hn::Abs(x), zero()), hn::CopySignToAbs(splat(1), x), x);
  }
  return x;
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
