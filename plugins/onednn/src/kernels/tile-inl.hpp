// One tile of a product, summed in registers.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_TILE_INL
#undef TENON_ONEDNN_TILE_INL
#else
#define TENON_ONEDNN_TILE_INL
#endif

#include <cstdint>

#include "kernels/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// Tiles of one height, each below the last, in one or two panels and over part of the depth.
struct Tile {
  size_t count;
  Rows<const float> input;
  /// If its `starts` are set, they stand for `input`, from `first` elements into the first run.
  Patches patches;
  size_t first;
  /// A row is a panel.
  Rows<const float> weights;
  size_t depth;
  Rows<float> output;
  const float* bias;
  Rows<const float> addend;
  /// Null, or a Function::Clamp.
  const Activation* limits;
  /// Weights that a later tile needs, fetched `ahead_step` bytes for every two steps of depth.
  uintptr_t ahead;
  size_t ahead_step;
  /// The bytes from there to their second panel.
  size_t ahead_stride;
  /// Where a widening kernel leaves the weights, in float32 panels as deep as the tile.
  float* widened = nullptr;
};

template <Packing kPacking>
HWY_INLINE void load_weights(const float* weights, size_t k, Vector* columns) {
  if constexpr (kPacking == Packing::BFloat16) {
    const hn::RebindToUnsigned<Floats> bits;
    const auto pairs = hn::BitCast(bits, load(weights + (k * kLanes)));
    columns[0] = hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
    columns[1] = hn::BitCast(Floats(), hn::And(pairs, hn::Set(bits, 0xFFFF0000U)));
  } else if constexpr (kPacking == Packing::Float16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    const auto* codes = reinterpret_cast<const hwy::float16_t*>(weights + (k * kLanes));
    columns[0] = hn::PromoteTo(Floats(), hn::LoadU(halves, codes));
    columns[1] = hn::PromoteTo(Floats(), hn::LoadU(halves, codes + kLanes));
  } else {
    columns[0] = load(weights + (k * kPanel));
    columns[1] = load(weights + (k * kPanel) + kLanes);
  }
}

template <Packing kPacking, bool kWidens, size_t kRows, size_t kVectors>
HWY_INLINE void accumulate(const float* const (&rows)[kRows], size_t k, Rows<const float> weights,
                           Rows<float> widened, Vector (&sums)[kRows][kVectors]) {
  Vector columns[4];
  load_weights<kPacking>(weights.data, k, columns);
  if constexpr (kVectors > 2) load_weights<kPacking>(weights.row(1), k, columns + 2);
  for (size_t v = 0; kWidens && v < kVectors; v += 2) {
    store(columns[v], widened.row(v / 2) + (k * kPanel));
    store(columns[v + 1], widened.row(v / 2) + (k * kPanel) + kLanes);
  }
#pragma GCC unroll 6
  for (size_t r = 0; r < kRows; ++r) {
    const Vector factor = splat(rows[r][k]);
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }
}

template <size_t kRows, size_t kVectors, Packing kPacking, bool kWidens = false>
void multiply_tile(const Tile& tile) {
  const size_t ahead_step = tile.ahead_step;
  const size_t ahead_stride = tile.ahead_stride;
  uintptr_t ahead = tile.ahead;
  for (size_t top = 0; top < tile.count * kRows; top += kRows) {
    const Rows<float> output = {tile.output.row(top), tile.output.stride};
    const Rows<const float> addend = tile.addend.from(top);
    const float* rows[kRows];
    Vector sums[kRows][kVectors];
    for_each_register<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR {
      sums[r][v] = tile.bias == nullptr ? zero() : load(tile.bias + (v * kLanes));
    });
    // Once for each line of the cache.
    for_each_register<kRows, ((kVectors * kLanes) + 15) / 16>([&](size_t r, size_t line) HWY_ATTR {
      __builtin_prefetch(output.row(r) + (line * 16), 1);
      if (addend.data != nullptr) __builtin_prefetch(addend.row(r) + (line * 16));
    });

    // Too few sums cannot hide a multiplication's latency, so odd steps then get their own.
    constexpr bool kSplits = kRows * kVectors <= (kLanes < 16 ? 4 : 6);
    Vector odd[kRows][kVectors];
    for_each_register<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR { odd[r][v] = zero(); });

    Rows<const float> weights = tile.weights;
    for (size_t left = tile.depth, run = 0, first = tile.first; left > 0; ++run, first = 0) {
      size_t depth = left;
      if (tile.patches.starts == nullptr) {
        for_each_register<kRows, 1>([&](size_t r, size_t /*v*/)
                                        HWY_ATTR { rows[r] = tile.input.row(top + r); });
      } else {
        const float* const* starts = tile.patches.starts + (run * tile.patches.pitch) + top;
        for_each_register<kRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR {
          rows[r] = starts[r] + tile.patches.offset + first;
        });
        depth = std::min(left, tile.patches.run_length - first);
        if (!kWidens && tile.patches.skipped != nullptr &&
            std::all_of(starts, starts + kRows,
                        [&](const float* start) { return start == tile.patches.skipped; })) {
          weights.data += depth * (is_half(kPacking) ? kLanes : kPanel);
          left -= depth;
          continue;
        }
      }
      const Rows<float> widened =
          Rows<float>{tile.widened, tile.depth * kPanel}.from(0, (tile.depth - left) * kPanel);
      size_t k = 0;
      for (; k + 2 <= depth; k += 2) {
        fetch_ahead(ahead);
        if constexpr (kVectors > 2) fetch_ahead(ahead + ahead_stride);
        ahead += ahead_step;
        accumulate<kPacking, kWidens>(rows, k, weights, widened, sums);
        accumulate<kPacking, kWidens>(rows, k + 1, weights, widened, kSplits ? odd : sums);
      }
      if (k < depth) accumulate<kPacking, kWidens>(rows, k, weights, widened, sums);
      weights.data += depth * (is_half(kPacking) ? kLanes : kPanel);
      left -= depth;
    }

    if constexpr (kSplits) {
      for_each_register<kRows, kVectors>(
          [&](size_t r, size_t v) HWY_ATTR { sums[r][v] = hn::Add(sums[r][v], odd[r][v]); });
    }
    if (addend.data != nullptr) {
      for_each_register<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR {
        sums[r][v] = hn::Add(sums[r][v], load(addend.row(r) + (v * kLanes)));
      });
    }
    if (tile.limits != nullptr) {
      const Vector low = splat(tile.limits->alpha);
      const Vector high = splat(tile.limits->beta);
      for_each_register<kRows, kVectors>(
          [&](size_t r, size_t v) HWY_ATTR { sums[r][v] = clamp(sums[r][v], low, high); });
    }
    for_each_register<kRows, kVectors>(
        [&](size_t r, size_t v) HWY_ATTR { store(sums[r][v], output.row(r) + (v * kLanes)); });
  }
}

using TileKernel = void (*)(const Tile&);

template <size_t kVectors, Packing kPacking>
inline constexpr TileKernel kTileKernels[kTileRows] = {
    multiply_tile<1, kVectors, kPacking>, multiply_tile<2, kVectors, kPacking>,
    multiply_tile<3, kVectors, kPacking>, multiply_tile<4, kVectors, kPacking>,
    multiply_tile<5, kVectors, kPacking>, multiply_tile<6, kVectors, kPacking>};

/// The kernels of each height for one width.
struct TileKernels {
  const TileKernel* by_rows;
  size_t columns;
};

template <size_t kVectors>
TileKernels whole_panel_kernels(Packing packing) {
  constexpr size_t kColumns = kVectors * kLanes;
  if (packing == Packing::BFloat16) return {kTileKernels<kVectors, Packing::BFloat16>, kColumns};
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (packing == Packing::Float16) return {kTileKernels<kVectors, Packing::Float16>, kColumns};
#endif
  return {kTileKernels<kVectors, Packing::Float32>, kColumns};
}

/// The narrowest that hold this many columns, which are at most kTileWidth.
HWY_INLINE TileKernels tile_kernels(Packing packing, size_t columns) {
  const bool ends_in_half = packing == Packing::Float32 && (columns - 1) % kPanel < kLanes;
  if constexpr (kTileWidth > kPanel) {
    if (columns > kPanel) {
      if (ends_in_half) return {kTileKernels<3, Packing::Float32>, 3 * kLanes};
      return whole_panel_kernels<4>(packing);
    }
  }
  if (ends_in_half) return {kTileKernels<1, Packing::Float32>, kLanes};
  return whole_panel_kernels<2>(packing);
}

/// For a whole tile of 16-bit weights, which it also leaves widened for the tiles below it.
template <size_t kVectors>
TileKernel widening_kernel(Packing packing) {
  if (packing == Packing::Float16)
    return multiply_tile<kTileRows, kVectors, Packing::Float16, true>;
  return multiply_tile<kTileRows, kVectors, Packing::BFloat16, true>;
}

/// Tiles of fewer columns than their kernel has, which go through a buffer.
inline void multiply_edge(const Tile& tile, size_t rows, size_t columns, TileKernel kernel) {
  constexpr size_t kTilesAtOnce = 8;
  HWY_ALIGN float buffer[kTilesAtOnce * kTileRows][kTileWidth];
  float bias[kTileWidth] = {};
  if (tile.bias != nullptr) std::copy_n(tile.bias, columns, bias);
  Tile some = tile;
  some.bias = bias;
  some.output = {buffer[0], kTileWidth};
  if (tile.addend.data != nullptr) some.addend = {buffer[0], kTileWidth};
  for (size_t done = 0; done < tile.count; done += kTilesAtOnce) {
    const size_t top = done * rows;
    some.count = std::min(kTilesAtOnce, tile.count - done);
    some.input = tile.input.from(top);
    if (tile.patches.starts != nullptr) some.patches.starts = tile.patches.starts + top;
    for (size_t r = 0; r < some.count * rows && tile.addend.data != nullptr; ++r) {
      for (size_t c = 0; c < kTileWidth; c += kLanes) {
        store(c < columns ? load_some(tile.addend.row(top + r) + c, columns - c) : zero(),
              buffer[r] + c);
      }
    }
    kernel(some);
    for (size_t r = 0; r < some.count * rows; ++r) {
      for (size_t c = 0; c < columns; c += kLanes) {
        store_some(load(buffer[r] + c), tile.output.row(top + r) + c, columns - c);
      }
    }
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
