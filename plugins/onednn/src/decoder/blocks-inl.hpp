// Products with weights that are quantised in blocks, which are unpacked in registers alone.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_BLOCKS_INL
#undef TENON_ONEDNN_BLOCKS_INL
#else
#define TENON_ONEDNN_BLOCKS_INL
#endif

#include <type_traits>

#include "decoder/kernels.hpp"
#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// How codes meet the input: as floats, or as bytes that are summed in twos or in fours.
enum class Dots { Real, Pairs, Quads };

inline constexpr size_t kBlockTileRows = HWY_TARGET == HWY_AVX3 ? 6 : 4;

HWY_INLINE IntegerVector load_words(const std::byte* codes, size_t row, size_t half) {
  return hn::LoadU(Integers(),
                   reinterpret_cast<const int32_t*>(codes) + (row * kPanel) + (half * kLanes));
}

/// Vector `index` of a block's scales and zero points.
HWY_INLINE Vector load_numbers(const std::byte* header, DType dtype, size_t index) {
  if (dtype == DType::Float32)
    return load(reinterpret_cast<const float*>(header) + (index * kLanes));
  const std::byte* first = header + (index * kLanes * 2);
  if (dtype == DType::Float16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    return hn::PromoteTo(Floats(),
                         hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(first)));
  }
  const hn::Rebind<uint16_t, Floats> halves;
  const auto bits =
      hn::PromoteTo(Integers(), hn::LoadU(halves, reinterpret_cast<const uint16_t*>(first)));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(bits));
}

inline void prepare_floats(const float* row, size_t depth, const BlockPanels& weights,
                           std::byte* groups) {
  auto* group = reinterpret_cast<FloatGroup*>(groups);
  for (size_t k = 0; k < weights.blocks * weights.block; ++group) {
    Vector sum = zero();
    for (size_t i = 0; i < FloatGroup::kDepth; i += kLanes, k += kLanes) {
      const Vector x = k < depth ? load_some(row + k, depth - k) : zero();
      store(x, group->values + i);
      sum = hn::Add(sum, x);
    }
    group->sum = total(sum);
  }
}

/// The sums of codes times inputs for one group of each row.
template <size_t kBits, size_t kRows>
HWY_INLINE void float_dots(const std::byte* codes, Rows<const std::byte> input,
                           Vector (&dots)[kRows][2]) {
  constexpr size_t kInAWord = 32 / kBits;
  const IntegerVector mask = hn::Set(Integers(), (1 << kBits) - 1);
  for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR { dots[r][v] = zero(); });
  for (size_t word = 0; word < FloatGroup::kDepth / kInAWord; ++word) {
    IntegerVector words[2] = {load_words(codes, word, 0), load_words(codes, word, 1)};
#pragma GCC unroll 4
    for (size_t k = word * kInAWord; k < (word + 1) * kInAWord; ++k) {
      Vector real[2];
      for_each_register<1, 2>([&](size_t /*row*/, size_t v) HWY_ATTR {
        real[v] = hn::ConvertTo(Floats(), hn::And(words[v], mask));
        words[v] = hn::ShiftRight<kBits>(words[v]);
      });
      for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
        const float x = reinterpret_cast<const FloatGroup*>(input.row(r))->values[k];
        dots[r][v] = hn::MulAdd(splat(x), real[v], dots[r][v]);
      });
    }
  }
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64

inline void prepare_bytes(const float* row, size_t depth, const BlockPanels& weights,
                          std::byte* groups) {
  constexpr size_t kVectors = ByteGroup::kDepth / kLanes;
#if !HWY_ARCH_ARM_A64
  static constexpr int32_t kEvenFirst[] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
  const auto order = hn::SetTableIndices(Floats(), kEvenFirst);
#endif
  const hn::Rebind<int8_t, Floats> bytes;
  const size_t bits = weights.bits;
  auto* group = reinterpret_cast<ByteGroup*>(groups);
  for (size_t k = 0, end = weights.blocks * weights.block; k < end; ++group) {
    Vector x[kVectors];
    // Compared as integers, a NaN is the largest, and so reaches the scale.
    IntegerVector largest = hn::Zero(Integers());
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v, k += kLanes) {
      x[v] = k < depth ? load_some(row + k, depth - k) : zero();
      largest = hn::Max(largest, hn::BitCast(Integers(), hn::Abs(x[v])));
    }
    const float scale =
        hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Integers(), largest))) / 127;
    const Vector inverse = splat(scale >= std::numeric_limits<float>::min() ? 1 / scale : 0);
    IntegerVector sum = hn::Zero(Integers());
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
#if HWY_ARCH_ARM_A64
      const Vector regrouped = v % 2 == 0 ? hn::ConcatEven(Floats(), x[v + 1], x[v])
                                          : hn::ConcatOdd(Floats(), x[v], x[v - 1]);
      const Vector ordered = bits == 4 ? regrouped : x[v];
#else
      const Vector ordered = bits == 4 ? hn::TableLookupLanes(x[v], order) : x[v];
#endif
      const IntegerVector codes = hn::NearestInt(hn::Mul(ordered, inverse));
      hn::StoreU(hn::DemoteTo(bytes, codes), bytes, group->codes + (v * kLanes));
      sum = hn::Add(sum, codes);
    }
    const int32_t whole = hn::GetLane(hn::SumOfLanes(Integers(), sum));
    group->scale = scale;
    group->sum = static_cast<float>(whole);
    group->offset = static_cast<int32_t>(-int64_t{whole} * (1 << (bits - 1)));
  }
}

/// Adds the products of unsigned `codes` with four of each row's inputs.
template <Dots kDots, size_t kRows>
HWY_INLINE void add_dots(const IntegerVector (&codes)[2], Rows<const std::byte> input, size_t first,
                         IntegerVector (&sums)[kRows][2]) {
  for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
    int32_t four = 0;
    std::memcpy(&four, input.row(r) + offsetof(ByteGroup, codes) + first, sizeof(four));
    const IntegerVector x = hn::Set(Integers(), four);
    if constexpr (kDots == Dots::Quads) {
      sums[r][v] =
          hn::BitCast(Integers(), multiply_add<Packing::Bytes>(hn::BitCast(Floats(), codes[v]),
                                                               hn::BitCast(Floats(), x),
                                                               hn::BitCast(Floats(), sums[r][v])));
    } else {
#if HWY_ARCH_X86
      // Sixteen products of a nibble and a byte fit in 16 bits.
      const hn::Repartition<int16_t, Integers> halves;
      IntegerVector sum = hn::BitCast(
          Integers(),
          hn::Add(hn::BitCast(halves, sums[r][v]), hn::BitCast(halves, byte_pairs(codes[v], x))));
      // Or the compiler makes all products first, and runs out of registers.
      __asm__("" : "+v"(sum.raw));
      sums[r][v] = sum;
#endif
    }
  });
}

template <Dots kDots, size_t kBits, size_t kRows>
HWY_INLINE void byte_dots(const std::byte* codes, Rows<const std::byte> input, bool has_zeros,
                          Vector (&dots)[kRows][2]) {
  const IntegerVector mask = hn::Set(Integers(), 0x0F0F0F0F);
  const auto offset = [&](size_t r) HWY_ATTR {
    const auto* group = reinterpret_cast<const ByteGroup*>(input.row(r));
    int32_t first = has_zeros ? 0 : group->offset;
    if constexpr (dot_shift(Packing::Bytes) != 0) {
      first += dot_shift(Packing::Bytes) * static_cast<int32_t>(group->sum);
    }
    return hn::Set(Integers(), first);
  };
  IntegerVector sums[kRows][2];
  const auto add_nibbles = [&](size_t word, bool high, size_t first) HWY_ATTR {
    IntegerVector nibbles[2];
    for_each_register<1, 2>([&](size_t /*row*/, size_t v) HWY_ATTR {
      const IntegerVector words = load_words(codes, word, v);
      nibbles[v] = hn::And(high ? hn::ShiftRight<4>(words) : words, mask);
    });
    add_dots<kDots>(nibbles, input, first, sums);
  };
  const auto start = [&]() HWY_ATTR {
    for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
      sums[r][v] = kDots == Dots::Quads ? offset(r) : hn::Zero(Integers());
    });
  };
  start();
  if constexpr (kBits == 4) {
#pragma GCC unroll 4
    for (size_t word = 0; word < 4; ++word) {
      add_nibbles(word, false, 8 * word);
      add_nibbles(word, true, (8 * word) + 4);
    }
  } else if constexpr (kDots == Dots::Quads) {
#pragma GCC unroll 8
    for (size_t word = 0; word < 8; ++word) {
      const IntegerVector words[2] = {load_words(codes, word, 0), load_words(codes, word, 1)};
      add_dots<kDots>(words, input, 4 * word, sums);
    }
  } else {
    // Whole bytes would saturate, so their two nibbles are multiplied apart.
    for (size_t word = 0; word < 8; ++word) add_nibbles(word, true, 4 * word);
    for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
      dots[r][v] = hn::BitCast(Floats(), word_pairs(sums[r][v], hn::Set(Integers(), 0x100010)));
    });
    start();
    for (size_t word = 0; word < 8; ++word) add_nibbles(word, false, 4 * word);
  }
  for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
    IntegerVector sum = sums[r][v];
    if constexpr (kDots == Dots::Pairs) {
      sum = hn::Add(word_pairs(sum, hn::Set(Integers(), 0x10001)), offset(r));
      if constexpr (kBits == 8) sum = hn::Add(sum, hn::BitCast(Integers(), dots[r][v]));
    }
    dots[r][v] = hn::ConvertTo(Floats(), sum);
  });
}

#else
/// Only declared: no kernel of this target calls it.
template <Dots kDots, size_t kBits, size_t kRows>
void byte_dots(const std::byte* codes, Rows<const std::byte> input, bool has_zeros,
               Vector (&dots)[kRows][2]);
#endif

/// `sums` holds a panel for each of the rows.
HWY_NOINLINE inline void finish_block_rows(const BlockProduct& product, size_t first_row,
                                           size_t rows, const float* sums) {
  for (size_t r = first_row; r < first_row + rows; ++r, sums += kPanel) {
    for (size_t c = 0; c < product.columns; c += kLanes) {
      const size_t left = product.columns - c;
      Vector y = load(sums + c);
      if (product.bias != nullptr) y = hn::Add(y, load_some(product.bias + c, left));
      if (product.addend.data != nullptr)
        y = hn::Add(y, load_some(product.addend.row(r) + c, left));
      if (product.factor.data != nullptr)
        y = hn::Mul(y, load_some(product.factor.row(r) + c, left));
      store_some(y, product.output.row(r) + c, left);
    }
  }
}

template <Dots kDots, size_t kBits, size_t kRows>
HWY_NOINLINE HWY_FLATTEN void block_tile(const BlockProduct& product, size_t first_row) {
  using Group = std::conditional_t<kDots == Dots::Real, FloatGroup, ByteGroup>;
  constexpr size_t kGroupBytes = Group::kDepth * kBits / 8 * kPanel;
  // One token's time goes to waiting for the weights, and the CPU fetches no further than a page.
  constexpr size_t kAhead = 4096;
  const BlockPanels weights = product.weights;
  const size_t groups = weights.block / Group::kDepth;
  const size_t header_bytes = weights.header_bytes() * kPanel;
  const std::byte* codes = weights.data;
  Rows<const std::byte> input = {product.input.row(first_row), product.input.stride};
  const auto group = [&](size_t r) { return reinterpret_cast<const Group*>(input.row(r)); };

  Vector sums[kRows][2];
  for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR { sums[r][v] = zero(); });
  for (size_t block = 0; block < weights.blocks; ++block) {
    const std::byte* header = codes;
    codes += header_bytes;
    for (size_t g = 0; g < groups; ++g, codes += kGroupBytes, input.data += sizeof(Group)) {
      if (kRows < kBlockTileRows) {
#pragma GCC unroll 18
        for (size_t line = 0; line <= kGroupBytes; line += 64) {
          __builtin_prefetch(codes + kAhead + line);
        }
      }
      Vector dots[kRows][2];
      if constexpr (kDots == Dots::Real) {
        float_dots<kBits>(codes, input, dots);
      } else {
        byte_dots<kDots, kBits>(codes, input, weights.has_zeros, dots);
      }
      if (weights.has_zeros || kDots == Dots::Real) {
        const auto zeros = [&](size_t v) HWY_ATTR {
          return weights.has_zeros ? load_numbers(header, weights.numbers, 2 + v)
                                   : splat(1 << (kBits - 1));
        };
        const Vector both[2] = {zeros(0), zeros(1)};
        for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
          dots[r][v] = hn::NegMulAdd(both[v], splat(group(r)->sum), dots[r][v]);
        });
      }
      const Vector scales[2] = {load_numbers(header, weights.numbers, 0),
                                load_numbers(header, weights.numbers, 1)};
      for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
        Vector scale = scales[v];
        if constexpr (kDots != Dots::Real) scale = hn::Mul(scale, splat(group(r)->scale));
        sums[r][v] = hn::MulAdd(dots[r][v], scale, sums[r][v]);
      });
    }
  }
  float results[kRows * kPanel];
  for_each_register<kRows, 2>([&](size_t r, size_t v) HWY_ATTR {
    store(sums[r][v], results + (r * kPanel) + (v * kLanes));
  });
  finish_block_rows(product, first_row, kRows, results);
}

template <Dots kDots, size_t kBits>
void block_tiles(const BlockProduct& product) {
  size_t row = 0;
  for (; row + kBlockTileRows <= product.rows; row += kBlockTileRows) {
    block_tile<kDots, kBits, kBlockTileRows>(product, row);
  }
  for (; row + 2 <= product.rows; row += 2) block_tile<kDots, kBits, 2>(product, row);
  if (row < product.rows) block_tile<kDots, kBits, 1>(product, row);
}

template <Dots kDots>
void multiply_blocks(const BlockProduct& product) {
  if (product.weights.bits == 4) return block_tiles<kDots, 4>(product);
  block_tiles<kDots, 8>(product);
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
