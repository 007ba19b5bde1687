// Activations and arithmetic.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_ELEMENTWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_ELEMENTWISE_INL
#undef TENON_ONEDNN_ELEMENTWISE_INL
#else
#define TENON_ONEDNN_ELEMENTWISE_INL
#endif

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zero()), small, splat(1)), hn::Add(small, splat(1)));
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
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, zero()), tail, hn::Sub(splat(1), tail)));
}

template <Function kFunction>
HWY_INLINE Vector apply(Vector x, Vector alpha, Vector beta) {
  if constexpr (kFunction == Function::Clamp) {
    return clamp(x, alpha, beta);
  } else if constexpr (kFunction == Function::LeakyRelu) {
    return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, alpha), x);
  } else if constexpr (kFunction == Function::HardSigmoid) {
    return clamp(hn::MulAdd(x, alpha, beta), zero(), splat(1));
  } else if constexpr (kFunction == Function::HardSwish) {
    return hn::Mul(x, apply<Function::HardSigmoid>(x, splat(1.0F / 6), splat(0.5F)));
  } else if constexpr (kFunction == Function::Sigmoid) {
    return sigmoid(x);
  } else if constexpr (kFunction == Function::Swish) {
    return hn::Mul(x, sigmoid(hn::Mul(x, alpha)));
  } else if constexpr (kFunction == Function::Tanh) {
    return hyperbolic_tangent(x);
  } else if constexpr (kFunction == Function::Gelu) {
    return gelu(x);
  } else if constexpr (kFunction == Function::GeluTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    const Vector slope = hn::MulAdd(hn::Mul(x, x), splat(0.0713548163F), splat(1.59576912F));
    return hn::Mul(x, sigmoid(hn::Mul(x, slope)));
  } else {
    return hn::Sqrt(x);
  }
}

template <Function kFunction>
void activate_with(const Activation& activation, const float* input, float* output, size_t count) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(apply<kFunction>(load(input + i), alpha, beta), output + i);
  }
  if (i == count) return;
  store_part(apply<kFunction>(load_part(input + i, count - i), alpha, beta), output + i, count - i);
}

inline void activate(const Activation& activation, const float* input, float* output,
                     size_t count) {
  switch (activation.function) {
    case Function::Identity:
      if (input != output) std::copy_n(input, count, output);
      return;
    case Function::Clamp:
      return activate_with<Function::Clamp>(activation, input, output, count);
    case Function::LeakyRelu:
      return activate_with<Function::LeakyRelu>(activation, input, output, count);
    case Function::HardSigmoid:
      return activate_with<Function::HardSigmoid>(activation, input, output, count);
    case Function::HardSwish:
      return activate_with<Function::HardSwish>(activation, input, output, count);
    case Function::Sigmoid:
      return activate_with<Function::Sigmoid>(activation, input, output, count);
    case Function::Swish:
      return activate_with<Function::Swish>(activation, input, output, count);
    case Function::Tanh:
      return activate_with<Function::Tanh>(activation, input, output, count);
    case Function::Gelu:
      return activate_with<Function::Gelu>(activation, input, output, count);
    case Function::GeluTanh:
      return activate_with<Function::GeluTanh>(activation, input, output, count);
    case Function::Sqrt:
      return activate_with<Function::Sqrt>(activation, input, output, count);
  }
}

/// What is left of an activation for a kernel that clamps in its registers.
inline void activate_unless_clamp(const Activation& activation, Rows<float> block, size_t rows,
                                  size_t columns) {
  if (activation.function == Function::Identity || activation.function == Function::Clamp) return;
  if (block.stride == columns) return activate(activation, block.data, block.data, rows * columns);
  for (size_t i = 0; i < rows; ++i) activate(activation, block.row(i), block.row(i), columns);
}

template <Arithmetic kOperation>
HWY_INLINE Vector compute(Vector left, Vector right) {
  if constexpr (kOperation == Arithmetic::Add) return hn::Add(left, right);
  if constexpr (kOperation == Arithmetic::Subtract) return hn::Sub(left, right);
  if constexpr (kOperation == Arithmetic::Multiply) return hn::Mul(left, right);
  return hn::Div(left, right);
}

template <Arithmetic kOperation>
void combine_with(const float* left, bool left_varies, const float* right, bool right_varies,
                  float* output, size_t count) {
  const Vector one_left = splat(*left);
  const Vector one_right = splat(*right);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(compute<kOperation>(left_varies ? load(left + i) : one_left,
                              right_varies ? load(right + i) : one_right),
          output + i);
  }
  if (i == count) return;
  store_part(compute<kOperation>(left_varies ? load_part(left + i, count - i) : one_left,
                                 right_varies ? load_part(right + i, count - i, 1) : one_right),
             output + i, count - i);
}

inline void combine(Arithmetic operation, const float* left, bool left_varies, const float* right,
                    bool right_varies, float* output, size_t count) {
  static constexpr decltype(&combine_with<Arithmetic::Add>) kByOperation[] = {
      combine_with<Arithmetic::Add>, combine_with<Arithmetic::Subtract>,
      combine_with<Arithmetic::Multiply>, combine_with<Arithmetic::Divide>};
  kByOperation[static_cast<size_t>(operation)](left, left_varies, right, right_varies, output,
                                               count);
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
