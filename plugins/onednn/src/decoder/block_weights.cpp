#include "decoder/block_weights.hpp"

#include <algorithm>
#include <cstring>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

BlockSource source_of_nbits(Node node) {
  const auto attribute = [&](const char* name) { return static_cast<size_t>(node.get_int(name)); };
  BlockSource source = {node.input(1),           node.input(2),  node.input(3), attribute("bits"),
                        attribute("block_size"), attribute("K"), attribute("N")};
  const size_t blocks = divide_up(source.depth, source.block);
  const bool packs_zeros = source.zeros && source.zeros.dtype() == DType::UInt8;
  source.code_strides = {blocks * source.block, 1};
  source.scale_strides = {blocks, 1};
  source.zero_strides = {packs_zeros ? round_up(blocks, 8 / source.bits) : blocks, 1};
  source.usual_zero = size_t{1} << (source.bits - 1);
  return source;
}

std::optional<BlockSource> source_of_dequantizer(Node node, bool transposed) {
  const Value codes = node.input(0);
  const auto bits = static_cast<size_t>(kit::bit_width(codes.dtype()));
  const auto block = static_cast<size_t>(node.get_int("block_size"));
  const int64_t axis = transposed ? 1 : 0;
  if (codes.rank() != 2 || node.input(1).rank() != 2 || (bits != 4 && bits != 8) || block == 0 ||
      block % FloatGroup::kDepth != 0 || node.get_int("axis") != axis) {
    return std::nullopt;
  }
  const auto depth = static_cast<size_t>(codes.dim(axis));
  const auto columns = static_cast<size_t>(codes.dim(1 - axis));
  // One block may be declared far longer than the matrix.
  const size_t used = std::min(block, round_up(depth, FloatGroup::kDepth));
  BlockSource source = {codes, node.input(1), node.input(2), bits, used, depth, columns};
  using Strides = BlockSource::Strides;
  source.code_strides = transposed ? Strides{depth, 1} : Strides{1, columns};
  source.scale_strides = transposed ? Strides{divide_up(depth, used), 1} : Strides{1, columns};
  source.zero_strides = source.scale_strides;
  source.usual_zero = kit::is_signed_integer(codes.dtype()) ? size_t{1} << (bits - 1) : 0;
  return source;
}

DType narrowest_numbers(const Builder& builder, const BlockSource& source) {
  const auto holds = [&](DType dtype, Value value) {
    // Every integer zero point is exact in both.
    if (!value || !kit::is_floating(value.dtype()) || value.dtype() == dtype) return true;
    const FloatWeights all(builder.region(), value);
    constexpr size_t kAtOnce = 1024;
    uint16_t narrow[kAtOnce];
    float again[kAtOnce];
    for (size_t i = 0; i < value.size(); i += kAtOnce) {
      const size_t count = std::min(kAtOnce, value.size() - i);
      builder.kernels().narrow(all.data() + i, dtype, narrow, count);
      builder.kernels().widen(dtype, narrow, again, count);
      if (!std::equal(again, again + count, all.data() + i)) return false;
    }
    return true;
  };
  for (const DType dtype : {DType::BFloat16, DType::Float16}) {
    if (holds(dtype, source.scales) && holds(dtype, source.zeros)) return dtype;
  }
  return DType::Float32;
}

class PanelPacker {
 public:
  PanelPacker(const Builder& builder, const BlockSource& source, const BlockPanels& panels)
      : kernels_(builder.kernels()),
        source_(source),
        panels_(panels),
        codes_(static_cast<const std::byte*>(source.codes.data())),
        scales_(builder.region(), source.scales),
        in_a_word_(32 / source.bits) {
    // Signed codes become unsigned when their top bits are flipped.
    if (kit::is_signed_integer(source.codes.dtype())) {
      flip_ = source.bits == 4 ? 0x88888888U : 0x80808080U;
    }
  }

  void pack(size_t first_column, std::byte* next) const {
    const size_t width = kernels_.panel_width;
    const size_t count = std::min(width, source_.columns - first_column);
    const size_t words = source_.block / in_a_word_;
    std::vector<float> header(2 * width);
    for (size_t block = 0; block < panels_.blocks; ++block) {
      for (size_t c = 0; c < count; ++c) {
        header[c] = scales_.data()[at(source_.scale_strides, first_column + c, block)];
        if (panels_.has_zeros) header[width + c] = zero_point(first_column + c, block);
      }
      if (panels_.numbers == DType::Float32) {
        std::memcpy(next, header.data(), panels_.header_bytes() * width);
      } else {
        kernels_.narrow(header.data(), panels_.numbers, next,
                        panels_.has_zeros ? 2 * width : width);
      }
      next += panels_.header_bytes() * width;
      auto* rows = reinterpret_cast<uint32_t*>(next);
      for (size_t c = 0; c < count; ++c) {
        copy_words(first_column + c, block * source_.block, words, {rows + c, width});
      }
      next += words * width * sizeof(uint32_t);
    }
  }

 private:
  static size_t at(BlockSource::Strides strides, size_t column, size_t depth) {
    return (column * strides.column) + (depth * strides.depth);
  }

  uint32_t code_at(const void* data, size_t index) const {
    return kit::code_at(data, static_cast<int>(source_.bits), static_cast<int64_t>(index));
  }

  float zero_point(size_t column, size_t block) const {
    const Value zeros = source_.zeros;
    if (!zeros) return static_cast<float>(source_.usual_zero);
    const size_t index = at(source_.zero_strides, column, block);
    if (kit::is_floating(zeros.dtype())) return element_as_float(zeros, index);
    return static_cast<float>(code_at(zeros.data(), index) ^ (flip_ >> (32 - source_.bits)));
  }

  void copy_words(size_t column, size_t k, size_t count, Rows<uint32_t> words) const {
    const size_t first = at(source_.code_strides, column, k);
    const uint32_t flip = flip_;
    if (source_.code_strides.depth == 1 && first % 2 == 0 && k + source_.block <= source_.depth) {
      const std::byte* from = codes_ + (first * source_.bits / 8);
      for (size_t i = 0; i < count; ++i) {
        uint32_t word = 0;
        std::memcpy(&word, from + (i * sizeof(word)), sizeof(word));
        *words.row(i) = word ^ flip;
      }
      return;
    }
    for (size_t i = 0; i < count; ++i) {
      uint32_t word = 0;
      for (size_t j = 0; j < in_a_word_ && k < source_.depth; ++j, ++k) {
        word |= code_at(codes_, at(source_.code_strides, column, k)) << (j * source_.bits);
      }
      *words.row(i) = word ^ flip;
    }
  }

  const Kernels& kernels_;
  const BlockSource& source_;
  BlockPanels panels_;
  const std::byte* codes_;
  FloatWeights scales_;
  size_t in_a_word_;
  uint32_t flip_ = 0;
};

}  // namespace

std::optional<BlockSource> block_source(const Builder& builder, Node product) {
  if (product.op() == "MatMulNBits") return source_of_nbits(product);
  if (product.op() != "MatMul") return std::nullopt;
  Value weights = product.input(1);
  const Node maker = builder.node(builder.region().producer(weights));
  const bool transposed = maker && maker.op() == "Transpose" &&
                          maker.get_ints("perm").size() == 2 && maker.get_ints("perm")[0] == 1;
  if (transposed) weights = maker.input(0);
  const Node dequantizer = builder.region().dequantizer(weights);
  return dequantizer ? source_of_dequantizer(dequantizer, transposed) : std::nullopt;
}

BlockPanels pack_blocks(Builder& builder, const BlockSource& source) {
  const size_t width = builder.kernels().panel_width;
  BlockPanels panels = {nullptr, source.bits, source.block, divide_up(source.depth, source.block)};
  panels.has_zeros = source.zeros || source.usual_zero == 0;
  panels.numbers =
      *builder.stored<DType>({"block_numbers"}, {source.scales, source.zeros}, 1,
                             [&](DType* dtype) { *dtype = narrowest_numbers(builder, source); });
  Layout layout = {"block_panels", {static_cast<int64_t>(panels.numbers)}};
  for (const size_t number : {width, source.bits, source.block, source.depth, source.columns,
                              source.code_strides.column, source.usual_zero}) {
    layout.numbers.push_back(static_cast<int64_t>(number));
  }
  const size_t count = divide_up(source.columns, width);
  const size_t bytes = panels.column_bytes() * width;
  panels.data = builder.stored<std::byte>(
      layout, {source.codes, source.scales, source.zeros}, count * bytes, [&](std::byte* all) {
        const PanelPacker packer(builder, source, panels);
        builder.team().run(count, [&](size_t panel, size_t /*worker*/) {
          packer.pack(panel * width, all + (panel * bytes));
        });
      });
  return panels;
}

}  // namespace tenon::onednn
