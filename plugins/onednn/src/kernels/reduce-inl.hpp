// Kernels that reduce a row: sums, softmax and layer normalisation.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_REDUCE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_REDUCE_INL
#undef TENON_ONEDNN_REDUCE_INL
#else
#define TENON_ONEDNN_REDUCE_INL
#endif

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

inline float sum(const float* input, size_t count) {
  // Halving keeps the rounding error of a long row small.
  if (count > 1024 * kLanes)
    return sum(input, count / 2) + sum(input + (count / 2), count - (count / 2));
  Vector even = zero();
  Vector odd = zero();
  size_t i = 0;
  for (; i + kPanel <= count; i += kPanel) {
    even = hn::Add(even, load(input + i));
    odd = hn::Add(odd, load(input + i + kLanes));
  }
  for (; i < count; i += kLanes) {
    even = hn::Add(even, load_part(input + i, std::min(kLanes, count - i)));
  }
  return total(hn::Add(even, odd));
}

inline float largest_of(const float* input, size_t count) {
  Vector best = splat(-kInfinity);
  for (size_t i = 0; i < count; i += kLanes) {
    best = larger(best, load_some(input + i, count - i, -kInfinity));
  }
  if (!hn::AllTrue(Floats(), hn::Eq(best, best))) return NAN;
  return hn::GetLane(hn::MaxOfLanes(Floats(), best));
}

inline float dot(const float* left, const float* right, size_t count) {
  Vector sums = zero();
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sums = hn::MulAdd(load(left + i), load(right + i), sums);
  if (i < count) {
    sums = hn::MulAdd(load_part(left + i, count - i), load_part(right + i, count - i), sums);
  }
  return total(sums);
}

inline void sum_rows(Rows<const float> input, size_t rows, const float* weights, bool weights_vary,
                     float* output, size_t columns) {
  // Partial sums of a few rows stay in cache, and keep the rounding error of many rows small.
  constexpr size_t kRowsAtOnce = 64;
  const size_t weight_step = weights_vary ? 1 : 0;
  std::fill_n(output, columns, 0.0F);
  for (size_t first = 0; first < rows; first += kRowsAtOnce) {
    const size_t last = std::min(rows, first + kRowsAtOnce);
    size_t c = 0;
    for (; c + kPanel <= columns; c += kPanel) {
      Vector low = zero();
      Vector high = zero();
      for (size_t r = first; r < last; ++r) {
        const Vector weight = splat(weights[r * weight_step]);
        low = hn::MulAdd(load(input.row(r) + c), weight, low);
        high = hn::MulAdd(load(input.row(r) + c + kLanes), weight, high);
      }
      store(hn::Add(low, load(output + c)), output + c);
      store(hn::Add(high, load(output + c + kLanes)), output + c + kLanes);
    }
    for (; c < columns; c += kLanes) {
      Vector part = zero();
      for (size_t r = first; r < last; ++r) {
        part = hn::MulAdd(load_some(input.row(r) + c, columns - c), splat(weights[r * weight_step]),
                          part);
      }
      store_some(hn::Add(part, load_some(output + c, columns - c)), output + c, columns - c);
    }
  }
}

/// `count` columns, which reach into the last of the vectors.
template <size_t kVectors>
HWY_INLINE void moments_of_columns(Rows<const float> input, size_t rows, size_t count,
                                   Rows<float> moments) {
  // Measured from the first row, so that a large mean does not cancel the variance.
  Vector origins[kVectors];
  Vector sums[kVectors];
  Vector squares[kVectors];
  const auto for_each_vector = [&](const auto& visit) HWY_ATTR {
    for_each_register<1, kVectors>([&](size_t /*r*/, size_t v) HWY_ATTR { visit(v, v * kLanes); });
  };
  for_each_vector([&](size_t v, size_t c) HWY_ATTR {
    origins[v] = load_some(input.data + c, count - c);
    sums[v] = squares[v] = zero();
  });
  for (size_t r = 1; r < rows; ++r) {
    for_each_vector([&](size_t v, size_t c) HWY_ATTR {
      const Vector offset = hn::Sub(load_some(input.row(r) + c, count - c), origins[v]);
      sums[v] = hn::Add(sums[v], offset);
      squares[v] = hn::MulAdd(offset, offset, squares[v]);
    });
  }
  for_each_vector([&](size_t v, size_t c) HWY_ATTR {
    const Vector shift = hn::Div(sums[v], splat(static_cast<float>(rows)));
    store_some(hn::Add(origins[v], shift), moments.data + c, count - c);
    store_some(hn::NegMulAdd(shift, sums[v], squares[v]), moments.row(1) + c, count - c);
  });
}

inline void column_moments(Rows<const float> input, size_t rows, size_t columns,
                           Rows<float> moments) {
  size_t c = 0;
  for (; c + (4 * kLanes) <= columns; c += 4 * kLanes) {
    moments_of_columns<4>(input.from(0, c), rows, 4 * kLanes, moments.from(0, c));
  }
  for (; c < columns; c += kLanes) {
    moments_of_columns<1>(input.from(0, c), rows, columns - c, moments.from(0, c));
  }
}

inline void softmax(const float* input, float scale, const float* mask, float hiding,
                    float if_masked, float* output, size_t count) {
  const size_t whole = count / kLanes * kLanes;
  const size_t rest = count - whole;
  const Vector factor = splat(scale);
  const auto logit_of = [&](Vector score, Vector bias) HWY_ATTR {
    return hn::IfThenElse(hn::Le(bias, splat(hiding)), bias, hn::MulAdd(score, factor, bias));
  };

  // The last, partial vector stays in a register throughout.
  Vector last = splat(-kInfinity);
  if (rest > 0) {
    last = logit_of(load_part(input + whole, rest),
                    mask == nullptr ? zero() : load_part(mask + whole, rest));
    last = hn::IfThenElse(hn::FirstN(Floats(), rest), last, splat(-kInfinity));
  }
  Vector largest = last;
  for (size_t i = 0; i < whole; i += kLanes) {
    const Vector logit = logit_of(load(input + i), mask == nullptr ? zero() : load(mask + i));
    store(logit, output + i);
    largest = hn::Max(largest, logit);
  }
  largest = hn::MaxOfLanes(Floats(), largest);
  const bool masked = hn::GetLane(largest) == -kInfinity;
  if (masked) largest = zero();

  last = exp_of_negative(hn::Sub(last, largest));
  Vector sums = last;
  for (size_t i = 0; i < whole; i += kLanes) {
    const Vector weight = exp_of_negative(hn::Sub(load(output + i), largest));
    store(weight, output + i);
    sums = hn::Add(sums, weight);
  }
  const float denominator = total(sums);
  if (masked && denominator == 0) {
    std::fill_n(output, count, if_masked);
    return;
  }
  const Vector share = splat(1 / denominator);
  for (size_t i = 0; i < whole; i += kLanes) store(hn::Mul(load(output + i), share), output + i);
  if (rest > 0) store_part(hn::Mul(last, share), output + whole, rest);
}

inline void layer_norm(const float* input, const float* addend, const float* scale,
                       const float* shift, float epsilon, bool centres, float* output,
                       size_t count) {
  const size_t whole = count / kLanes * kLanes;
  if (addend != nullptr) {
    for (size_t i = 0; i < whole; i += kLanes) {
      store(hn::Add(load(input + i), load(addend + i)), output + i);
    }
    for (size_t i = whole; i < count; ++i) output[i] = input[i] + addend[i];
    input = output;
  }
  const float mean = centres ? sum(input, count) / static_cast<float>(count) : 0;
  const Vector centre = splat(mean);
  Vector even = zero();
  Vector odd = zero();
  size_t at = 0;
  for (; at + kPanel <= count; at += kPanel) {
    const Vector first = hn::Sub(load(input + at), centre);
    const Vector second = hn::Sub(load(input + at + kLanes), centre);
    even = hn::MulAdd(first, first, even);
    odd = hn::MulAdd(second, second, odd);
  }
  float squares = total(hn::Add(even, odd));
  for (; at < count; ++at) squares += (input[at] - mean) * (input[at] - mean);

  const float inverse = 1 / std::sqrt((squares / static_cast<float>(count)) + epsilon);
  for (size_t i = 0; i < whole; i += kLanes) {
    const Vector normal = hn::Mul(hn::Sub(load(input + i), centre), splat(inverse));
    store(hn::MulAdd(normal, scale == nullptr ? splat(1) : load(scale + i),
                     shift == nullptr ? zero() : load(shift + i)),
          output + i);
  }
  for (size_t i = whole; i < count; ++i) {
    output[i] = ((input[i] - mean) * inverse * (scale == nullptr ? 1 : scale[i])) +
                (shift == nullptr ? 0 : shift[i]);
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
