// Activations and arithmetic.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_ELEMENTWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_ELEMENTWISE_INL
#undef TENON_ONEDNN_ELEMENTWISE_INL
#else
#define TENON_ONEDNN_ELEMENTWISE_INL
#endif

#include <array>
#include <utility>

#include "kernels/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

template <Function kFunction>
void activate_with(const Activation& activation, const float* input, float* output, size_t count) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  size_t i = 0;
  // The long chains of the commonest functions overlap better side by side.
  constexpr bool kInPairs =
      kLanes >= 8 && (kFunction == Function::Swish || kFunction == Function::Gelu ||
                      kFunction == Function::Sigmoid || kFunction == Function::HardSwish);
  for (; kInPairs && i + kPanel <= count; i += kPanel) {
    const Vector first = apply<kFunction>(load(input + i), alpha, beta);
    store(apply<kFunction>(load(input + i + kLanes), alpha, beta), output + i + kLanes);
    store(first, output + i);
  }
  for (; i < count; i += kLanes) {
    store_some(apply<kFunction>(load_some(input + i, count - i, 1), alpha, beta), output + i,
               count - i);
  }
}

template <size_t... kIndices>
constexpr auto activators(std::index_sequence<kIndices...> /*all*/) {
  return std::array{&activate_with<static_cast<Function>(kIndices)>...};
}

inline void round_rows(const Rounding& rounding, Rows<const float> input, Rows<float> output,
                       size_t rows, size_t columns) {
  const bool divides = rounding.divides;
  const Vector scale = splat(divides ? rounding.scale : 1 / rounding.scale);
  const Vector low = splat(rounding.low);
  const Vector high = splat(rounding.high);
  const Vector if_nan = splat(rounding.if_nan);
  const Vector factor = splat(rounding.factor);
  const Vector offset = splat(rounding.offset);
  for (size_t r = 0; r < rows; ++r) {
    for (size_t c = 0; c < columns; c += kLanes) {
      const Vector x = load_some(input.row(r) + c, columns - c);
      const Vector ratio = divides ? hn::Div(x, scale) : hn::Mul(x, scale);
      const Vector steps = hn::IfThenElse(hn::Eq(ratio, ratio),
                                          hn::Round(hn::Min(hn::Max(ratio, low), high)), if_nan);
      store_some(hn::MulAdd(steps, factor, offset), output.row(r) + c, columns - c);
    }
  }
}

inline void apply_function(const Activation& activation, const float* input, float* output,
                           size_t count) {
  static constexpr auto kByFunction = activators(std::make_index_sequence<kFunctionCount>());
  kByFunction[static_cast<size_t>(activation.function)](activation, input, output, count);
}

inline void activate(const Activation& activation, const float* input, float* output,
                     size_t count) {
  if (activation.function != Function::Identity || (!activation.rounding && input != output)) {
    apply_function(activation, input, output, count);
    input = output;
  }
  if (activation.rounding) round_rows(activation.rounding, {input}, {output}, 1, count);
}

/// The part of an activation that a kernel does in its registers.
HWY_INLINE Vector clamp_by(const Activation& activation, Vector value) {
  if (activation.function != Function::Clamp) return value;
  return clamp(value, splat(activation.alpha), splat(activation.beta));
}

/// And the rest of it.
inline void activate_unless_clamp(const Activation& activation, Rows<float> block, size_t rows,
                                  size_t columns) {
  if (block.stride == columns) columns *= std::exchange(rows, 1);
  if (activation.function != Function::Identity && activation.function != Function::Clamp) {
    for (size_t i = 0; i < rows; ++i) {
      apply_function(activation, block.row(i), block.row(i), columns);
    }
  }
  if (activation.rounding) {
    round_rows(activation.rounding, {block.data, block.stride}, block, rows, columns);
  }
}

HWY_INLINE Vector power(Vector base, Vector exponent) {
  const auto is = [&](float value)
                      HWY_ATTR { return hn::AllTrue(Floats(), hn::Eq(exponent, splat(value))); };
  if (is(2)) return hn::Mul(base, base);
  if (is(3)) return hn::Mul(hn::Mul(base, base), base);
  if (is(1)) return base;
  if (is(-1)) return hn::Div(splat(1), base);
  if (hn::AllTrue(Floats(), hn::Gt(base, zero()))) {
    if (is(0.5F)) return hn::Sqrt(base);
    if (is(-0.5F)) return hn::Div(splat(1), hn::Sqrt(base));
  }
  float bases[kLanes];
  float exponents[kLanes];
  store(base, bases);
  store(exponent, exponents);
  for (size_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return load(bases);
}

template <Arithmetic kOperation>
HWY_INLINE Vector compute(Vector left, Vector right) {
  using A = Arithmetic;
  if constexpr (kOperation == A::Add) return hn::Add(left, right);
  if constexpr (kOperation == A::Subtract) return hn::Sub(left, right);
  if constexpr (kOperation == A::Multiply) return hn::Mul(left, right);
  if constexpr (kOperation == A::Divide) return hn::Div(left, right);
  if constexpr (kOperation == A::Larger) return larger(left, right);
  if constexpr (kOperation == A::Smaller) return hn::Neg(larger(hn::Neg(left), hn::Neg(right)));
  if constexpr (kOperation == A::Power) return power(left, right);
  if constexpr (kOperation == A::Leak) return leak(left, right);
  if constexpr (kOperation == A::Less) return hn::IfThenElseZero(hn::Lt(left, right), splat(1));
  if constexpr (kOperation == A::AtMost) return hn::IfThenElseZero(hn::Le(left, right), splat(1));
  return hn::IfThenElseZero(hn::Eq(left, right), splat(1));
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
  store_part(compute<kOperation>(left_varies ? load_part(left + i, count - i, 1) : one_left,
                                 right_varies ? load_part(right + i, count - i, 1) : one_right),
             output + i, count - i);
}

template <size_t... kIndices>
constexpr auto combiners(std::index_sequence<kIndices...> /*all*/) {
  return std::array{&combine_with<static_cast<Arithmetic>(kIndices)>...};
}

inline void combine(Arithmetic operation, const float* left, bool left_varies, const float* right,
                    bool right_varies, float* output, size_t count) {
  static constexpr auto kByOperation = combiners(std::make_index_sequence<kArithmeticCount>());
  kByOperation[static_cast<size_t>(operation)](left, left_varies, right, right_varies, output,
                                               count);
}

inline void select(const float* condition, bool condition_varies, const float* left,
                   bool left_varies, const float* right, bool right_varies, float* output,
                   size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const auto read = [&](const float* from, bool varies) HWY_ATTR {
      return varies ? load_some(from + i, count - i) : splat(*from);
    };
    store_some(hn::IfThenElse(hn::Eq(read(condition, condition_varies), zero()),
                              read(right, right_varies), read(left, left_varies)),
               output + i, count - i);
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
