// The product of a row-major matrix and packed panels.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_PRODUCT_INL
#undef TENON_ONEDNN_PRODUCT_INL
#else
#define TENON_ONEDNN_PRODUCT_INL
#endif

#include <cstdint>

#include "kernels/convert-inl.hpp"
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

template <size_t kRows, size_t kVectors, Packing kPacking>
HWY_INLINE void accumulate(const float* const (&rows)[kRows], size_t k, Rows<const float> weights,
                           Vector (&sums)[kRows][kVectors]) {
  Vector columns[4];
  load_weights<kPacking>(weights.data, k, columns);
  if constexpr (kVectors > 2) load_weights<kPacking>(weights.row(1), k, columns + 2);
#pragma GCC unroll 6
  for (size_t r = 0; r < kRows; ++r) {
    const Vector factor = splat(rows[r][k]);
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }
}

template <size_t kRows, size_t kVectors, Packing kPacking>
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
        if (tile.patches.skipped != nullptr &&
            std::all_of(starts, starts + kRows,
                        [&](const float* start) { return start == tile.patches.skipped; })) {
          weights.data += depth * (is_half(kPacking) ? kLanes : kPanel);
          left -= depth;
          continue;
        }
      }
      size_t k = 0;
      for (; k + 2 <= depth; k += 2) {
        fetch_ahead(ahead);
        if constexpr (kVectors > 2) fetch_ahead(ahead + ahead_stride);
        ahead += ahead_step;
        accumulate<kRows, kVectors, kPacking>(rows, k, weights, sums);
        accumulate<kRows, kVectors, kPacking>(rows, k + 1, weights, kSplits ? odd : sums);
      }
      if (k < depth) accumulate<kRows, kVectors, kPacking>(rows, k, weights, sums);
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

/// Whether to widen 16-bit weights before a kernel sees them. AMD's CPUs convert in units that
/// the multiplications leave idle. Elsewhere that pays only if few tiles use each weight.
inline bool widens_first(Packing packing, [[maybe_unused]] size_t tiles) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (tiles <= 2 || __builtin_cpu_is("amd")) return false;
#endif
  return packing == Packing::Float16 || (packing == Packing::BFloat16 && tiles > 8);
}

inline void widen_panel(Packing packing, const float* panel, size_t depth, float* floats) {
  if (packing == Packing::Float16) return widen(DType::Float16, panel, floats, depth * kPanel);
  for (size_t k = 0; k < depth; ++k) {
    Vector columns[2];
    load_weights<Packing::BFloat16>(panel, k, columns);
    store(columns[0], floats + (k * kPanel));
    store(columns[1], floats + (k * kPanel) + kLanes);
  }
}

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

/// Walks the tiles of a product in the order that suits the caches.
class Multiplier {
 public:
  explicit Multiplier(const Product& product)
      : product_(product),
        widens_(widens_first(product.weights.packing, (product.rows + kTileRows - 1) / kTileRows)),
        step_(is_half(product.weights.packing) ? kLanes : kPanel),
        packing_(widens_ ? Packing::Float32 : product.weights.packing),
        tiles_((product.rows + kTileRows - 1) / kTileRows),
        // Rows are shared out evenly, since a tile of one or two rows leaves the pipeline idle.
        short_rows_(product.rows / tiles_),
        long_tiles_(product.rows % tiles_) {}

  void run() const {
    const size_t weight_count = product_.depth * product_.columns;
    if (weight_count <= kFewWeights && product_.columns > 2 * kPanel && tiles_ >= 8 && !widens_) {
      return by_rows();
    }
    const size_t most = widens_ ? kWidenedDepth : kSliceDepth;
    const size_t slices =
        tiles_ == 1 && !widens_ ? 1 : std::max<size_t>((product_.depth + most - 1) / most, 1);
    for (size_t i = 0; i < slices; ++i) {
      by_panels(product_.depth * i / slices, product_.depth * (i + 1) / slices);
    }
    activate_unless_clamp(product_.activation, product_.output, product_.rows, product_.columns);
  }

 private:
  static constexpr size_t kFewWeights = size_t{16} << 10U;
  /// This much of a tile's weights stays in the nearest caches while the rows go by.
  static constexpr size_t kSliceDepth = 384;
  /// 16-bit weights are widened this deep at a time, and all of the rows then use them.
  static constexpr size_t kWidenedDepth = 192;

  size_t rows_of(size_t tile) const { return short_rows_ + (tile < long_tiles_ ? 1 : 0); }
  /// Of the tile that starts at a column. Tiles of two vectors and three beat four and one.
  size_t width_at(size_t column) const {
    const size_t left = product_.columns - column;
    return left > kTileWidth && left <= kTileWidth + kLanes ? kPanel : std::min(left, kTileWidth);
  }
  Rows<const float> panels(size_t column, size_t k) const {
    const Rows<const float> all = {product_.weights.data, product_.depth * step_};
    return all.from(column / kPanel, k * step_);
  }

  /// Few weights stay in cache, so the output can be written in order.
  void by_rows() const {
    const auto nothing_new = reinterpret_cast<uintptr_t>(product_.input.data);
    size_t row = 0;
    for (size_t t = 0; t < tiles_; row += rows_of(t++)) {
      for (size_t column = 0; column < product_.columns; column += width_at(column)) {
        compute(1, row, rows_of(t), column, panels(column, 0), 0, product_.depth, nothing_new, 0);
      }
      activate_unless_clamp(product_.activation, product_.output.from(row), rows_of(t),
                            product_.columns);
    }
  }

  /// Weights come from memory, so the tiles of some columns fetch those of the next.
  void by_panels(size_t begin, size_t end) const {
    const size_t ahead_step = ((2 * step_ * sizeof(float)) + tiles_ - 1) / tiles_;
    HWY_ALIGN float widened[kWidenedDepth * kTileWidth];
    for (size_t column = 0; column < product_.columns; column += width_at(column)) {
      const size_t count = (width_at(column) + kPanel - 1) / kPanel;
      const bool is_last = column + width_at(column) >= product_.columns;
      auto ahead = reinterpret_cast<uintptr_t>(panels(column, 0).data);
      if (tiles_ == 1 && !widens_) {
        ahead += 2048;
      } else if (is_last && end < product_.depth) {
        ahead = reinterpret_cast<uintptr_t>(panels(0, end).data);
      } else {
        ahead += ((count * product_.depth) + (is_last ? 0 : begin)) * step_ * sizeof(float);
      }
      Rows<const float> weights = panels(column, begin);
      if (widens_) {
        const Rows<float> floats = {widened, (end - begin) * kPanel};
        for (size_t i = 0; i < count; ++i) {
          widen_panel(product_.weights.packing, weights.row(i), end - begin, floats.row(i));
        }
        weights = {floats.data, floats.stride};
      }
      if (long_tiles_ > 0) {
        compute(long_tiles_, 0, short_rows_ + 1, column, weights, begin, end, ahead, ahead_step);
      }
      compute(tiles_ - long_tiles_, long_tiles_ * (short_rows_ + 1), short_rows_, column, weights,
              begin, end, ahead + (long_tiles_ * ((end - begin) / 2) * ahead_step), ahead_step);
    }
  }

  HWY_INLINE void compute(size_t count, size_t row, size_t rows, size_t column,
                          Rows<const float> weights, size_t begin, size_t end, uintptr_t ahead,
                          size_t ahead_step) const {
    const Rows<float> output = product_.output.from(row, column);
    const bool first = begin == 0;
    const bool clamps = end == product_.depth && product_.activation.function == Function::Clamp;
    Patches patches = product_.patches;
    size_t within_run = 0;
    if (patches.starts != nullptr) {
      patches.starts += row + (first ? 0 : begin / patches.run_length * patches.pitch);
      within_run = first ? 0 : begin % patches.run_length;
    }
    const Tile tile = {
        count,
        product_.input.from(row, begin),
        patches,
        within_run,
        weights,
        end - begin,
        output,
        first && product_.bias != nullptr ? product_.bias + column : nullptr,
        first ? product_.addend.from(row, column) : Rows<const float>{output.data, output.stride},
        clamps ? &product_.activation : nullptr,
        ahead,
        ahead_step,
        product_.depth * step_ * sizeof(float)};
    const size_t columns = width_at(column);
    const TileKernels kernels = tile_kernels(packing_, columns);
    if (columns == kernels.columns) return kernels.by_rows[rows - 1](tile);
    multiply_edge(tile, rows, columns, kernels.by_rows[rows - 1]);
  }

  const Product& product_;
  bool widens_;
  size_t step_;
  /// As the kernels see the weights.
  Packing packing_;
  size_t tiles_;
  size_t short_rows_;
  size_t long_tiles_;
};

inline void multiply(const Product& product) { Multiplier(product).run(); }

/// Adds the share of kCount rows of unpacked weights, and fetches the rows after them.
template <size_t kCount>
HWY_INLINE void add_unpacked(const Product& product, Rows<const float> weights, size_t k) {
  const Rows<const float> input = {product.input.data + k, product.input.stride};
  const Rows<float> output = product.output;
  const size_t rows = product.rows;
  const size_t ahead = k + (3 * kCount) <= product.depth ? 2 * kCount : 0;
  size_t c = 0;
  for (; c + kPanel <= product.columns; c += kPanel) {
    Vector block[kCount][2];
    for_each_register<kCount, 2>([&](size_t i, size_t v) HWY_ATTR {
      // Once for each line of the cache.
      if (v * kLanes % 16 == 0)
        __builtin_prefetch(weights.row(k + i + ahead) + c + (v * kLanes), 0, 2);
      block[i][v] = load(weights.row(k + i) + c + (v * kLanes));
    });
    for (size_t r = 0; r < rows; ++r) {
      Vector sums[2] = {load(output.row(r) + c), load(output.row(r) + c + kLanes)};
      for_each_register<kCount, 2>([&](size_t i, size_t v) HWY_ATTR {
        sums[v] = hn::MulAdd(splat(input.row(r)[i]), block[i][v], sums[v]);
      });
      store(sums[0], output.row(r) + c);
      store(sums[1], output.row(r) + c + kLanes);
    }
  }
  for (; c < product.columns; ++c) {
    for (size_t r = 0; r < rows; ++r) {
      for (size_t i = 0; i < kCount; ++i)
        output.row(r)[c] += input.row(r)[i] * weights.row(k + i)[c];
    }
  }
}

inline void multiply_unpacked(const Product& product, size_t weights_stride) {
  for (size_t r = 0; r < product.rows; ++r) {
    float* row = product.output.row(r);
    std::fill_n(row, product.columns, 0.0F);
    for (const float* term : {product.bias, product.addend.from(r).data}) {
      if (term != nullptr) combine(Arithmetic::Add, row, true, term, true, row, product.columns);
    }
  }
  const Rows<const float> weights = {product.weights.data, weights_stride};
  size_t k = 0;
  for (; k + 4 <= product.depth; k += 4) add_unpacked<4>(product, weights, k);
  for (; k < product.depth; ++k) add_unpacked<1>(product, weights, k);
  for (size_t r = 0; r < product.rows; ++r) {
    activate(product.activation, product.output.row(r), product.output.row(r), product.columns);
  }
}

inline void copy_panel(Rows<const float> from, size_t rows, Rows<float> to) {
  for (size_t r = 0; r < rows; ++r) {
    store(load(from.row(r)), to.row(r));
    store(load(from.row(r) + kLanes), to.row(r) + kLanes);
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
