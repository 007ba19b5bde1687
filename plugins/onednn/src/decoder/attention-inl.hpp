// One query against a stretch of a key-value cache, read as it lies.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_CACHE_ATTENTION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_CACHE_ATTENTION_INL
#undef TENON_ONEDNN_CACHE_ATTENTION_INL
#else
#define TENON_ONEDNN_CACHE_ATTENTION_INL
#endif

#include "decoder/kernels.hpp"
#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

inline void rotate_head(const float* angles, size_t pairs, bool interleaved, float* head) {
  const float* sines = angles + pairs;
  for (size_t i = 0; interleaved && i < pairs; ++i) {
    const float a = head[2 * i];
    const float b = head[(2 * i) + 1];
    head[2 * i] = (a * angles[i]) - (b * sines[i]);
    head[(2 * i) + 1] = (a * sines[i]) + (b * angles[i]);
  }
  for (size_t i = 0; !interleaved && i < pairs; i += kLanes) {
    const size_t left = pairs - i;
    const Vector a = load_some(head + i, left);
    const Vector b = load_some(head + pairs + i, left);
    const Vector cosine = load_some(angles + i, left);
    const Vector sine = load_some(sines + i, left);
    store_some(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), head + i, left);
    store_some(hn::MulAdd(b, cosine, hn::Mul(a, sine)), head + pairs + i, left);
  }
}

HWY_INLINE void fetch_for_rows(Ahead ahead, size_t first, size_t count) {
  const size_t end = (first + count) * ahead.bytes_a_row;
  for (size_t at = first * ahead.bytes_a_row; at < end; at += 64) {
    __builtin_prefetch(ahead.data + at);
  }
}

/// Writes the totals of four vectors, which share the work of adding across lanes.
HWY_INLINE void store_totals(const Vector (&sums)[4], float* totals) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  const auto fold = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  const Vector blocks = fold(fold(sums[0], sums[2]), fold(sums[1], sums[3]));
  const hn::FixedTag<float, 8> eight;
  const hn::FixedTag<float, 4> four;
#if HWY_TARGET == HWY_AVX3
  const auto two_blocks = hn::Add(hn::LowerHalf(eight, blocks), hn::UpperHalf(eight, blocks));
#else
  const hn::Vec<decltype(eight)> two_blocks = blocks;
#endif
  hn::StoreU(hn::Add(hn::LowerHalf(four, two_blocks), hn::UpperHalf(four, two_blocks)), four,
             totals);
#else
  for (size_t i = 0; i < 4; ++i) totals[i] = total(sums[i]);
#endif
}

inline void score_rows(const float* query, const float* rows, size_t count, size_t size,
                       float* scores, Ahead ahead) {
  size_t row = 0;
  for (; size % kLanes == 0 && row + 4 <= count; row += 4) {
    fetch_for_rows(ahead, row, 4);
    Vector sums[4] = {zero(), zero(), zero(), zero()};
    for (size_t i = 0; i < size; i += kLanes) {
      for_each_register<1, 4>([&](size_t /*unused*/, size_t r) HWY_ATTR {
        sums[r] = hn::MulAdd(load(query + i), load(rows + ((row + r) * size) + i), sums[r]);
      });
    }
    store_totals(sums, scores + row);
  }
  for (; row < count; ++row) {
    Vector sum = zero();
    for (size_t i = 0; i < size; i += kLanes) {
      sum = hn::MulAdd(load_some(query + i, size - i), load_some(rows + (row * size) + i, size - i),
                       sum);
    }
    scores[row] = total(sum);
  }
}

inline Exponentials exponentiate(float* scores, size_t count) {
  // Finite, so that scores that are all hidden give zeros.
  Vector largest = splat(std::numeric_limits<float>::lowest());
  for (size_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, load_some(scores + i, count - i, -kInfinity));
  }
  largest = hn::MaxOfLanes(Floats(), largest);
  Vector sum = zero();
  for (size_t i = 0; i < count; i += kLanes) {
    const Vector weights =
        exp_of_negative(hn::Sub(load_some(scores + i, count - i, -kInfinity), largest));
    store_some(weights, scores + i, count - i);
    sum = hn::Add(sum, weights);
  }
  return {hn::GetLane(largest), total(sum)};
}

inline void weigh_rows(const float* weights, const float* rows, size_t count, size_t size,
                       float* output, Ahead ahead) {
  size_t c = 0;
  for (; c + (4 * kLanes) <= size; c += 4 * kLanes) {
    // Even and odd rows have their own sums, so that none waits for the one before.
    Vector sums[2][4];
    for_each_register<2, 4>([&](size_t r, size_t v) HWY_ATTR { sums[r][v] = zero(); });
    size_t row = 0;
    const auto add = [&](size_t r, size_t v) HWY_ATTR {
      const Vector x = load(rows + ((row + r) * size) + c + (v * kLanes));
      sums[r][v] = hn::MulAdd(splat(weights[row + r]), x, sums[r][v]);
    };
    for (; row + 2 <= count; row += 2) {
      if (c == 0) fetch_for_rows(ahead, row, 2);
      for_each_register<2, 4>(add);
    }
    if (row < count) for_each_register<1, 4>(add);
    for_each_register<1, 4>([&](size_t /*row*/, size_t v) HWY_ATTR {
      store(hn::Add(sums[0][v], sums[1][v]), output + c + (v * kLanes));
    });
  }
  for (; c < size; c += kLanes) {
    Vector sum = zero();
    for (size_t row = 0; row < count; ++row) {
      sum = hn::MulAdd(splat(weights[row]), load_some(rows + (row * size) + c, size - c), sum);
    }
    store_some(sum, output + c, size - c);
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
