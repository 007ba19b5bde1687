// Exact products of bytes and packed panels.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_BYTE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_BYTE_PRODUCT_INL
#undef TENON_ONEDNN_BYTE_PRODUCT_INL
#else
#define TENON_ONEDNN_BYTE_PRODUCT_INL
#endif

#include <array>
#include <utility>

#include "kernels/byte_elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// The sums of some rows and one panel. A vector of floats holds 32-bit words of any kind.
struct ByteBlock {
  static constexpr size_t kMostRows = 60;

  HWY_ALIGN float sums[kMostRows][kPanel];
  /// What each row starts from.
  HWY_ALIGN float first[kPanel];
  const float* weights;
  const ExtraStep* extras;
  size_t extra_count;
  const float* extra_words;
  /// The next panel, of which each step of depth fetches `ahead_step` bytes.
  uintptr_t ahead;
  size_t ahead_step;
};

/// A product of small bytes needs two registers of its own.
constexpr size_t byte_tile_rows(Packing packing) {
  return HWY_TARGET != HWY_AVX3 && packing == Packing::SmallBytes ? 5 : kTileRows;
}

/// Whether a tile takes two panels. The other packings are bound by their arithmetic.
constexpr bool pairs_panels(Packing packing) {
  return kTileWidth > kPanel && packing == Packing::Bytes;
}

/// Adds to the vectors of `sums` from kFirst up to kEnd. A row of `weights` is a panel.
template <Packing kPacking, size_t kFirst, size_t kEnd, size_t kRows, size_t kVectors>
HWY_INLINE void add_word(const uint8_t* const (&rows)[kRows], size_t offset,
                         Rows<const float> weights, IntegerVector (&sums)[kRows][kVectors]) {
  IntegerVector columns[kEnd - kFirst];
  for_each_register<1, kEnd - kFirst>([&](size_t /*r*/, size_t v) HWY_ATTR {
    columns[v] = load_words(weights.row(v / 2) + (v % 2 * kLanes));
  });
#pragma GCC unroll 6
  for (size_t r = 0; r < kRows; ++r) {
    int32_t word = 0;
    std::memcpy(&word, rows[r] + offset, sizeof(word));
    const IntegerVector input = hn::Set(Integers(), word);
#pragma GCC unroll 4
    for (size_t v = kFirst; v < kEnd; ++v) {
      sums[r][v] = add_dots<kPacking>(input, columns[v - kFirst], sums[r][v]);
    }
  }
}

/// Of neighbouring panels. The second is null unless a tile has more than two vectors.
using ByteBlocks = std::array<ByteBlock*, 2>;

/// `count` tiles, from row `top` of the blocks.
template <size_t kRows, size_t kVectors, Packing kPacking>
void sum_byte_tiles(const BytePatches& given, size_t top, size_t count, ByteBlocks blocks) {
  const BytePatches patches = given;
  ByteBlock& block = *blocks[0];
  const size_t stride = kVectors > 2 ? blocks[1]->weights - block.weights : 0;
  const size_t ahead_step = block.ahead_step;
  uintptr_t ahead = block.ahead;
  for (; count > 0; --count, top += kRows) {
    IntegerVector sums[kRows][kVectors];
    for_each_register<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR {
      sums[r][v] = load_words(blocks[v / 2]->first + (v % 2 * kLanes));
    });
    const uint8_t* rows[kRows];
    const auto point_at = [&](size_t run) HWY_ATTR {
      const uint8_t* const* starts = patches.starts + (run * patches.pitch) + top;
      for_each_register<kRows, 1>([&](size_t r, size_t /*v*/) HWY_ATTR { rows[r] = starts[r]; });
    };
    const float* weights = block.weights;
    const size_t end = patches.offset + patches.run_length;
    size_t run = 0;
    do {
      point_at(run);
      size_t at = patches.offset;
      do {
        fetch_ahead(ahead + (stride * sizeof(float)));
        if constexpr (kVectors > 2) fetch_ahead(ahead + (2 * stride * sizeof(float)));
        ahead += ahead_step;
        add_word<kPacking, 0, kVectors>(rows, at, {weights, stride}, sums);
        weights += kPanel;
      } while ((at += 4) < end);
    } while (++run < patches.runs);
    const auto add_extras = [&](auto panel) HWY_ATTR {
      constexpr size_t kFirst = 2 * decltype(panel)::value;
      const ByteBlock& own = *blocks[panel];
      for (size_t i = 0; kPacking != Packing::Words && i < own.extra_count; ++i) {
        point_at(own.extras[i].run);
        add_word<kPacking, kFirst, std::min(kFirst + 2, kVectors)>(
            rows, patches.offset + own.extras[i].offset, {own.extra_words + (i * kPanel)}, sums);
      }
    };
    add_extras(std::integral_constant<size_t, 0>());
    if constexpr (kVectors > 2) add_extras(std::integral_constant<size_t, 1>());
    for_each_register<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR {
      store(hn::BitCast(Floats(), sums[r][v]), blocks[v / 2]->sums[top + r] + (v % 2 * kLanes));
    });
  }
  block.ahead = ahead;
}

using ByteTileKernel = void (*)(const BytePatches&, size_t, size_t, ByteBlocks);

template <size_t kVectors, Packing kPacking, size_t... kIndices>
constexpr auto byte_tile_kernels(std::index_sequence<kIndices...> /*all*/) {
  return std::array<ByteTileKernel, sizeof...(kIndices)>{
      sum_byte_tiles<kIndices + 1, kVectors, kPacking>...};
}

template <Packing kPacking>
void sum_byte_block(const BytePatches& patches, size_t rows, size_t columns, ByteBlocks blocks) {
  constexpr size_t kRows = byte_tile_rows(kPacking);
  static constexpr auto kWide = byte_tile_kernels<2, kPacking>(std::make_index_sequence<kRows>());
  // Half of a panel is common only with the widest vectors.
  static constexpr auto kNarrow =
      byte_tile_kernels<(kLanes >= 8 ? 1 : 2), kPacking>(std::make_index_sequence<kRows>());
  static constexpr auto kPaired = byte_tile_kernels<(pairs_panels(kPacking) ? 4 : 2), kPacking>(
      std::make_index_sequence<kRows>());
  const auto& single = columns > kLanes ? kWide : kNarrow;
  const auto& kernels = blocks[1] != nullptr ? kPaired : single;
  // Rows are shared out evenly, since a tile of one or two rows leaves the pipeline idle.
  const size_t tiles = (rows + kRows - 1) / kRows;
  const size_t height = rows / tiles;
  const size_t taller = rows % tiles;
  if (taller > 0) kernels[height](patches, 0, taller, blocks);
  kernels[height - 1](patches, taller * (height + 1), tiles - taller, blocks);
}

/// Takes one panel of a product through its blocks of rows.
class BytePanelProduct {
 public:
  HWY_INLINE BytePanelProduct(const ByteProduct& product, size_t column)
      : product_(product), column_(column), columns_(std::min(kPanel, product.columns - column)) {
    const BytePanels& weights = product.weights;
    const size_t panel = product.first_panel + (column / kPanel);
    const size_t extra = weights.first_extra[panel];
    block_.weights = as_floats(weights.words + (panel * weights.depth * kPanel));
    block_.extras = weights.extras + extra;
    block_.extra_count = weights.first_extra[panel + 1] - extra;
    block_.extra_words = as_floats(weights.extra_words + (extra * kPanel));
    block_.ahead = reinterpret_cast<uintptr_t>(block_.weights + (weights.depth * kPanel));
    block_.ahead_step = (kPanel * sizeof(float) * kTileRows / (product.rows + kTileRows - 1)) + 1;

    const ByteScaling& scaling = product.scaling;
    const Vector unit =
        splat(product.bytes.data == nullptr ? 1 : product.requantization.first.scale);
    for (size_t v = 0; v < 2; ++v) {
      const IntegerVector sums =
          hn::LoadU(Integers(), weights.column_sums + (panel * kPanel) + (v * kLanes));
      const IntegerVector whole = hn::BitCast(Integers(), own(as_floats(scaling.whole_bias), v));
      const IntegerVector zeros =
          hn::Mul(sums, hn::Set(Integers(), scaling.input_zero - dot_shift(weights.packing)));
      const bool is_one = scaling.scales != nullptr && !scaling.scales_vary;
      const Vector scales = is_one ? splat(*scaling.scales) : own(scaling.scales, v);
      scales_[v] = hn::Div(hn::Mul(scales, splat(scaling.input_scale)), unit);
      bias_[v] = hn::Div(own(scaling.bias, v), unit);
      const IntegerVector bias = split_bias(whole, scales_[v], bias_[v]);
      store(hn::BitCast(Floats(), hn::Sub(bias, zeros)), block_.first + (v * kLanes));
    }
  }

  /// `next`, if set, is the panel after this one, and is summed with it.
  HWY_INLINE void run(BytePanelProduct* next = nullptr) {
    for (size_t top = 0; top < product_.rows;) {
      const size_t left = product_.rows - top;
      const size_t rows = left <= ByteBlock::kMostRows ? left : ByteBlock::kMostRows - 12;
      sum(top, rows, {&block_, next == nullptr ? nullptr : &next->block_});
      write(top, rows);
      if (next != nullptr) next->write(top, rows);
      top += rows;
    }
  }

 private:
  static const float* as_floats(const int32_t* words) {
    return reinterpret_cast<const float*>(words);
  }
  size_t count_in(size_t v) const { return columns_ - std::min(columns_, v * kLanes); }
  /// This panel's part of a list with a number for each column.
  HWY_INLINE Vector own(const float* list, size_t v) const {
    if (list == nullptr || count_in(v) == 0) return zero();
    return load_some(list + column_ + (v * kLanes), count_in(v));
  }
  HWY_INLINE Vector sums_at(size_t row, size_t v) const {
    return hn::ConvertTo(Floats(), hn::BitCast(Integers(), load(block_.sums[row] + (v * kLanes))));
  }

  HWY_INLINE void sum(size_t top, size_t rows, ByteBlocks blocks) const {
    BytePatches patches = product_.patches;
    patches.starts += top;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
    if (product_.weights.packing == Packing::Bytes) {
      return sum_byte_block<Packing::Bytes>(patches, rows, columns_, blocks);
    }
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    if (product_.weights.packing == Packing::SmallBytes) {
      return sum_byte_block<Packing::SmallBytes>(patches, rows, columns_, blocks);
    }
#endif
    sum_byte_block<Packing::Words>(patches, rows, columns_, blocks);
  }

  void write(size_t top, size_t rows) const {
    if (product_.bytes.data == nullptr) return write_words(top, rows);
    if (product_.byte_addend.data == nullptr) return write_bytes(top, rows);
    write_bytes_of_sum(top, rows);
  }

  HWY_INLINE void write_words(size_t top, size_t rows) const {
    const bool scales = product_.scaling.scales != nullptr;
    for (size_t v = 0; v < 2 && count_in(v) > 0; ++v) {
      const Rows<float> output = product_.output.from(top, column_ + (v * kLanes));
      const Rows<const float> addend = product_.addend.from(top, column_ + (v * kLanes));
      const size_t count = count_in(v);
      const Vector scale = scales_[v];
      const Vector bias = bias_[v];
      for (size_t r = 0; r < rows; ++r) {
        Vector result =
            scales ? hn::MulAdd(sums_at(r, v), scale, bias) : load(block_.sums[r] + (v * kLanes));
        if (addend.data != nullptr) result = hn::Add(result, load_some(addend.row(r), count));
        store_some(result, output.row(r), count);
      }
    }
  }

  /// `byte(row, v, steps)` rounds.
  template <class Byte>
  HWY_INLINE void write_rounded(size_t top, size_t rows, const Byte& byte) const {
    // Copies, since a store of bytes could change anything else.
    const Rows<uint8_t> output = product_.bytes.from(top, column_);
    const size_t count = columns_;
    const size_t last = count > kLanes ? 1 : 0;
    const Vector scales[2] = {scales_[0], scales_[1]};
    const Vector bias[2] = {bias_[0], bias_[1]};
    for (size_t r = 0; r < rows; ++r) {
      store_bytes(byte(r, 0, hn::MulAdd(sums_at(r, 0), scales[0], bias[0])),
                  byte(r, last, hn::MulAdd(sums_at(r, last), scales[1], bias[1])), output.row(r),
                  count);
    }
  }

  HWY_INLINE void write_bytes(size_t top, size_t rows) const {
    const Rounder rounder(product_.requantization.first);
    write_rounded(top, rows,
                  [&](size_t /*r*/, size_t /*v*/, Vector x) HWY_ATTR { return rounder.byte(x); });
  }

  HWY_INLINE void write_bytes_of_sum(size_t top, size_t rows) const {
    const Requantization& given = product_.requantization;
    const Rounder first(given.first);
    const Rounder second(given.second);
    const Vector own_factor = splat(given.own_scale / given.second.scale);
    const Vector factor = splat(given.addend_scale / given.second.scale);
    const Vector zero_point = splat(given.addend_zero);
    const Rows<const uint8_t> addend = product_.byte_addend.from(top, column_);
    write_rounded(top, rows, [&](size_t r, size_t v, Vector x) HWY_ATTR {
      const Vector other = hn::Sub(load_bytes(addend.row(r) + (v * kLanes)), zero_point);
      return second.byte(hn::MulAdd(hn::Round(first.held(x)), own_factor, hn::Mul(other, factor)));
    });
  }

  ByteBlock block_;
  Vector scales_[2];
  Vector bias_[2];
  const ByteProduct& product_;
  size_t column_;
  size_t columns_;
};

inline void multiply_bytes(const ByteProduct& product) {
  size_t column = 0;
  if (pairs_panels(product.weights.packing)) {
    for (; column + kPanel + kLanes < product.columns; column += 2 * kPanel) {
      BytePanelProduct second(product, column + kPanel);
      BytePanelProduct(product, column).run(&second);
    }
  }
  for (; column < product.columns; column += kPanel) BytePanelProduct(product, column).run();
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
