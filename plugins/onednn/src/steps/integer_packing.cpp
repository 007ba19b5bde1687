#include "steps/integer_packing.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace tenon::onednn {
namespace {

/// What decides the layout, on any CPU.
struct ByteFacts {
  /// Whether each weight less its zero point is an int8.
  int64_t fits;
  int64_t large_count;
};

/// Reads weights as int8, by moving each column as near to its zero point as that allows.
class ByteMatrix {
 public:
  ByteMatrix(Value weights, Value zero_point)
      : depth(static_cast<size_t>(weights.dim(0))),
        columns(static_cast<size_t>(weights.dim(1))),
        data_(weights.data<uint8_t>()),
        flip_(weights.dtype() == DType::Int8 ? 0x80 : 0),
        zeros_(columns, flip_) {
    for (size_t c = 0; c < columns && zero_point; ++c) {
      zeros_[c] = zero_point.data<uint8_t>()[zero_point.size() == 1 ? 0 : c] ^ flip_;
    }
    centres_ = zeros_;
  }

  bool fits() const {
    unsigned seen = 0;
    for (size_t k = 0; k < depth; ++k) {
      for (size_t c = 0; c < columns; ++c) seen |= static_cast<unsigned>(at(k, c) + 128);
    }
    return seen < 256;
  }
  void centre_on_the_type() { std::fill(centres_.begin(), centres_.end(), 128); }

  int32_t at(size_t k, size_t column) const {
    return (data_[(k * columns) + column] ^ flip_) - centres_[column];
  }
  int32_t offset(size_t column) const { return centres_[column] - zeros_[column]; }

  /// The quick instruction adds two products in 16 bits. That is exact for any input if the two
  /// weights sum to at most 128 in magnitude, as those of opposite signs always do.
  bool is_large(size_t k, size_t column) const {
    return k % 2 == 1 && std::abs(at(k - 1, column) + at(k, column)) > 128;
  }

  size_t depth;
  size_t columns;

 private:
  const uint8_t* data_;
  /// Makes an int8 unsigned, as the zero points and the centres are here.
  int32_t flip_;
  std::vector<int32_t> zeros_;
  std::vector<int32_t> centres_;
};

ByteFacts facts_of(ByteMatrix matrix) {
  ByteFacts facts = {matrix.fits() ? 1 : 0, 0};
  if (facts.fits == 0) matrix.centre_on_the_type();
  for (size_t k = 1; k < matrix.depth; k += 2) {
    for (size_t c = 0; c < matrix.columns; ++c) facts.large_count += matrix.is_large(k, c) ? 1 : 0;
  }
  return facts;
}

/// The parts of a stored entry, as offsets in 32-bit words.
struct IntegerLayout {
  size_t depth;
  size_t sums;
  size_t offsets;
  size_t large;
};

void fill_integers(const ByteMatrix& matrix, Packing packing, size_t width,
                   const IntegerLayout& layout, int32_t* words) {
  const size_t bytes = packing == Packing::Words ? 2 : 1;
  std::vector<LargeWeight> large;
  for (size_t first = 0; first < matrix.columns; first += width) {
    const size_t last = std::min(matrix.columns, first + width);
    for (size_t k = 0; k < matrix.depth; ++k) {
      int32_t* row = words + (first * layout.depth) + (k * bytes / 4 * width);
      const size_t shift = k * bytes % 4 * 8;
      const uint32_t mask = packing == Packing::Words ? 0xFFFF : 0xFF;
      for (size_t c = first; c < last; ++c) {
        const int32_t weight = matrix.at(k, c);
        words[layout.sums + c] += weight;
        if (packing == Packing::SmallBytes && matrix.is_large(k, c)) {
          large.push_back({static_cast<int32_t>(c), static_cast<int32_t>(k), weight});
        } else {
          row[c - first] |= static_cast<int32_t>((static_cast<uint32_t>(weight) & mask) << shift);
        }
      }
    }
  }
  for (size_t c = 0; c < matrix.columns; ++c) words[layout.offsets + c] = matrix.offset(c);
  std::stable_sort(large.begin(), large.end(),
                   [](const LargeWeight& a, const LargeWeight& b) { return a.column < b.column; });
  std::copy(large.begin(), large.end(), reinterpret_cast<LargeWeight*>(words + layout.large));
}

}  // namespace

IntegerWeights pack_integers(Builder& builder, Value weights, Value zero_point) {
  const Kernels& kernels = builder.kernels();
  const Sources sources = {weights, zero_point};
  const ByteFacts& facts = *builder.stored<ByteFacts>(
      {"byte facts", {weights.dim(0), weights.dim(1)}}, sources, 1,
      [&](ByteFacts* found) { *found = facts_of({weights, zero_point}); });

  // Each large weight costs as much as 64 others, and 16-bit words cost a third more than bytes.
  constexpr size_t kWeightsForEachLarge = 256;
  Packing packing = kernels.byte_packing;
  const auto large_count = static_cast<size_t>(facts.large_count);
  if (packing == Packing::SmallBytes && large_count * kWeightsForEachLarge > weights.size()) {
    packing = Packing::Words;
  }
  const size_t listed = packing == Packing::SmallBytes ? large_count : 0;
  const bool has_offsets = facts.fits == 0 && packing != Packing::Words;

  const auto columns = static_cast<size_t>(weights.dim(1));
  const size_t pitch = round_up(columns, kernels.panel_width);
  const size_t depth = divide_up(weights.dim(0), packing == Packing::Words ? 2 : 4);
  const IntegerLayout parts = {depth, depth * pitch, (depth + 1) * pitch, (depth + 2) * pitch};
  const Layout layout = {"integer panels",
                         {static_cast<int64_t>(packing), static_cast<int64_t>(kernels.panel_width),
                          weights.dim(0), weights.dim(1)}};
  const auto* words =
      builder.stored<int32_t>(layout, sources, parts.large + (3 * listed), [&](int32_t* zeros) {
        ByteMatrix matrix(weights, zero_point);
        if (has_offsets) matrix.centre_on_the_type();
        fill_integers(matrix, packing, kernels.panel_width, parts, zeros);
      });
  return {{{reinterpret_cast<const float*>(words), packing}, depth, columns},
          words + parts.sums,
          words + parts.offsets,
          has_offsets,
          reinterpret_cast<const LargeWeight*>(words + parts.large),
          listed};
}

}  // namespace tenon::onednn
