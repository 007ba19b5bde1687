// Kernels that read pixels through a table: pools, resizing, and convolutions of narrow groups.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_WINDOW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_WINDOW_INL
#undef TENON_ONEDNN_WINDOW_INL
#else
#define TENON_ONEDNN_WINDOW_INL
#endif

#include <cstdint>

#include "kernels/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

template <class Read>
HWY_INLINE Vector pool_vector(const Patches& patches, size_t pixel, const float* factors,
                              const Read& read) {
  const float* const* start = patches.starts + pixel;
  Vector result = read(*start);
  for (size_t run = 1; run < patches.runs; ++run) {
    const Vector next = read(start[run * patches.pitch]);
    result = factors == nullptr ? larger(result, next) : hn::Add(result, next);
  }
  return factors == nullptr ? result : hn::Mul(result, splat(factors[pixel]));
}

inline void pool(const Patches& given, size_t pixels, const float* factors, float* output) {
  // A copy, which the compiler knows that no store changes.
  const Patches patches = given;
  const size_t channels = patches.run_length;
  for (size_t pixel = 0; pixel < pixels; ++pixel, output += channels) {
    size_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) {
      const auto read = [&](const float* from) HWY_ATTR { return load(from + c); };
      store(pool_vector(patches, pixel, factors, read), output + c);
    }
    if (c == channels) continue;
    const auto read = [&](const float* from) HWY_ATTR { return load_part(from + c, channels - c); };
    store_part(pool_vector(patches, pixel, factors, read), output + c, channels - c);
  }
}

inline void blend(const float* input, const Tap* taps, size_t count, size_t width, float* output) {
  for (size_t i = 0; i < count; ++i, taps += 2, output += width) {
    const Tap low = taps[0];
    const Tap high = taps[1];
    const float* first = input + (low.index * width);
    const float* second = input + (high.index * width);
    if (width == 1) {
      *output = high.weight == 0 ? *first : (*first * low.weight) + (*second * high.weight);
      continue;
    }
    for (size_t c = 0; c < width; c += kLanes) {
      Vector sum = hn::Mul(load_some(first + c, width - c), splat(low.weight));
      if (high.weight != 0)
        sum = hn::MulAdd(load_some(second + c, width - c), splat(high.weight), sum);
      store_some(sum, output + c, width - c);
    }
  }
}

/// One vector of features, which spans several groups, for up to kTileRows pixels. Each lane picks
/// its own group's channel from a vector of channels.
HWY_INLINE void multiply_group_tile(const Product& product, size_t top, size_t feature,
                                    size_t channel, size_t channels_left, const int32_t* picks) {
  const hn::RebindToSigned<Floats> integers;
  const Patches& patches = product.patches;
  const size_t rows = std::min(kTileRows, product.rows - top);
  const size_t columns = std::min(kLanes, product.columns - feature);
  const float* weights =
      product.weights.data + (feature / kPanel * kPanel * product.depth) + (feature % kPanel);
  const Vector bias = product.bias == nullptr ? zero() : load_some(product.bias + feature, columns);
  Vector sums[kTileRows];
  for_each_register<kTileRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR { sums[r] = bias; });
  for (size_t run = 0; run < patches.runs; ++run) {
    const float* const* starts = patches.starts + (run * patches.pitch) + top;
    Vector pixels[kTileRows];
    for_each_register<kTileRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR {
      pixels[r] = load_some(starts[std::min(r, rows - 1)] + channel, channels_left);
    });
    for (size_t k = 0; k < patches.run_length; ++k, weights += kPanel) {
      const auto lanes = hn::IndicesFromVec(
          Floats(), hn::Add(hn::LoadU(integers, picks), hn::Set(integers, static_cast<int>(k))));
      const Vector weight = load(weights);
      for_each_register<kTileRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR {
        sums[r] = hn::MulAdd(hn::TableLookupLanes(pixels[r], lanes), weight, sums[r]);
      });
    }
  }
  for_each_register<kTileRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR {
    if (r >= rows) return;
    if (product.addend.data != nullptr) {
      sums[r] = hn::Add(sums[r], load_some(product.addend.row(top + r) + feature, columns));
    }
    store_some(clamp_by(product.activation, sums[r]), product.output.row(top + r) + feature,
               columns);
  });
}

inline void multiply_groups(const Product& given, size_t group_features) {
  const Product product = given;
  const size_t group_channels = product.patches.run_length;
  const size_t channels = product.columns / group_features * group_channels;
  int32_t picks[kLanes];
  for (size_t i = 0; i < kLanes; ++i) {
    picks[i] = static_cast<int32_t>(i / group_features * group_channels);
  }
  for (size_t feature = 0; feature < product.columns; feature += kLanes) {
    const size_t channel = feature / group_features * group_channels;
    for (size_t top = 0; top < product.rows; top += kTileRows) {
      multiply_group_tile(product, top, feature, channel, channels - channel, picks);
    }
  }
  activate_unless_clamp(product.activation, product.output, product.rows, product.columns);
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
