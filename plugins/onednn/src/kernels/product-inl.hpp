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
#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

inline bool is_amd() {
#if HWY_ARCH_X86
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/// Whether 16-bit weights are widened once for all tiles. AMD's CPUs convert in units that the
/// multiplications leave idle, and need not. Without that instruction, no kernel reads float16.
inline bool widens_once(Packing packing, size_t rows) {
  if constexpr (!kConvertsFloat16) return packing == Packing::Float16;
  if (is_amd()) return false;
  return is_half(packing) && rows > (packing == Packing::Float16 ? 2 : 4) * kTileRows;
}

/// Walks the tiles of a product in the order that suits the caches.
class Multiplier {
 public:
  explicit Multiplier(const Product& product)
      : product_(product),
        widens_(widens_once(product.weights.packing, product.rows)),
        step_(is_half(product.weights.packing) ? kLanes : kPanel),
        packing_(widens_ ? Packing::Float32 : product.weights.packing),
        top_(widens_ && kConvertsFloat16 ? kTileRows : 0),
        tiles_((product.rows - top_ + kTileRows - 1) / kTileRows),
        // Rows are shared out evenly, since a tile of one or two rows leaves the pipeline idle.
        short_rows_((product.rows - top_) / tiles_),
        long_tiles_((product.rows - top_) % tiles_) {}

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

  /// The weights of one tile's columns, over part of the depth.
  struct Slice {
    size_t column, begin, end;
    Rows<const float> weights;
  };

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
        compute({column, 0, product_.depth, panels(column, 0)}, 1, row, rows_of(t), nothing_new, 0);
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
      Slice slice = {column, begin, end, panels(column, begin)};
      if (widens_) {
        widen_slice(slice, widened);
        slice.weights = {widened, (end - begin) * kPanel};
      }
      if (long_tiles_ > 0) compute(slice, long_tiles_, top_, short_rows_ + 1, ahead, ahead_step);
      compute(slice, tiles_ - long_tiles_, top_ + (long_tiles_ * (short_rows_ + 1)), short_rows_,
              ahead + (long_tiles_ * ((end - begin) / 2) * ahead_step), ahead_step);
    }
  }

  /// Where the CPU converts, the first tile does so between its multiplications.
  void widen_slice(const Slice& slice, float* widened) const {
    const size_t columns = width_at(slice.column);
    if constexpr (kConvertsFloat16) {
      Tile tile = tile_at(slice, 1, 0, reinterpret_cast<uintptr_t>(widened), 0);
      tile.widened = widened;
      const Packing packing = product_.weights.packing;
      TileKernel kernel = widening_kernel<2>(packing);
      if (columns > kPanel) kernel = widening_kernel<kTileWidth / kLanes>(packing);
      return columns % kPanel == 0 ? kernel(tile) : multiply_edge(tile, kTileRows, columns, kernel);
    }
    widen(DType::Float16, slice.weights.data, widened, (slice.end - slice.begin) * kPanel);
  }

  HWY_INLINE Tile tile_at(const Slice& slice, size_t count, size_t row, uintptr_t ahead,
                          size_t ahead_step) const {
    const Rows<float> output = product_.output.from(row, slice.column);
    const bool first = slice.begin == 0;
    const bool clamps =
        slice.end == product_.depth && product_.activation.function == Function::Clamp;
    Patches patches = product_.patches;
    size_t within_run = 0;
    if (patches.starts != nullptr) {
      patches.starts += row + (first ? 0 : slice.begin / patches.run_length * patches.pitch);
      within_run = first ? 0 : slice.begin % patches.run_length;
    }
    return {count,
            product_.input.from(row, slice.begin),
            patches,
            within_run,
            slice.weights,
            slice.end - slice.begin,
            output,
            first && product_.bias != nullptr ? product_.bias + slice.column : nullptr,
            first ? product_.addend.from(row, slice.column)
                  : Rows<const float>{output.data, output.stride},
            clamps ? &product_.activation : nullptr,
            ahead,
            ahead_step,
            product_.depth * step_ * sizeof(float)};
  }

  /// `count` tiles of this many rows each.
  HWY_INLINE void compute(const Slice& slice, size_t count, size_t row, size_t rows,
                          uintptr_t ahead, size_t ahead_step) const {
    const Tile tile = tile_at(slice, count, row, ahead, ahead_step);
    const size_t columns = width_at(slice.column);
    const TileKernels kernels = tile_kernels(packing_, columns);
    if (columns == kernels.columns) return kernels.by_rows[rows - 1](tile);
    multiply_edge(tile, rows, columns, kernels.by_rows[rows - 1]);
  }

  const Product& product_;
  bool widens_;
  size_t step_;
  /// As the kernels see the weights.
  Packing packing_;
  /// The rows of a first tile that widens the weights, if there is one. The rest count without it.
  size_t top_;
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
  // One row only waits for memory, and AMD's CPUs read one run of it faster than four.
  const size_t in_fours = product.rows == 1 && is_amd() ? 0 : product.depth;
  for (; k + 4 <= in_fours; k += 4) add_unpacked<4>(product, weights, k);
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
