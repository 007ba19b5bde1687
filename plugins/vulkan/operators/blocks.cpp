// Weights that are quantised in blocks. They stay packed on the device.
#include <algorithm>

#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

void choose_block_team(Step& step, int64_t loads, const Limits& limits) {
  const Parameters& p = step.parameters;
  const int rows = p.rows == 1 ? 1 : limits.software && p.rows >= 8 ? 8 : 4;
  // With few rows, only sharing the depth gives a GPU enough threads.
  const int most = limits.software ? 1 : p.rows <= rows ? 32 : 4;
  int team = 1;
  while (2 * team <= std::min<int64_t>(most, loads)) team *= 2;
  set_threads(step, team, (limits.software ? 16 : 128) / team);
  step.variant.own[0] = rows;
  step.groups = int64_t{divide_up(p.rows, rows)} * divide_up(p.columns, 4 * step.variant.threads_y);
  step.loop_steps = divide_up<int64_t>(loads, team) + (rows * (team + 8));
}

/// Bytes that each hold two codes, as those codes.
View as_nibbles(Lowering& lowering, const View& bytes) {
  const View dense = lowering.compact(bytes);
  Dims dims = dense.dims;
  dims.back() *= 2;
  return View::row_major({dense.place.buffer, 0, kUInt4}, dims);
}

}  // namespace

void lower_block_product(Lowering& lowering, const Node& node) {
  require(!node.input(4), "it has g_idx");
  const int64_t depth = node.get_int("K");
  const int64_t columns = node.get_int("N");
  const int64_t block = node.get_int("block_size");
  const int64_t bits = node.get_int("bits");
  require(block * bits % 32 == 0 && block <= (1 << 20), "its blocks are not whole words");
  const auto packed = [&](size_t input) {
    return node.input(input) ? lowering.compact(lowering.view(node.input(input))) : View();
  };
  const View a = lowering.view(node.input(0));
  const int64_t rows = a.size() / depth;
  Product product = fuse_ending(lowering, node, lowering.view(node.input(5)));
  shape_ending(lowering, product, plain_order(product.output.rank()), {rows, columns});
  product.a = lowering.reshape(a, {rows, depth});

  Step step = make_product_step(Kernel::Blocks, product);
  attach(step, kOperandB, packed(1));
  attach(step, kOperandE, packed(2));
  attach(step, kOperandF, packed(3));
  const int64_t blocks = divide_up(depth, block);
  const int words = block * bits % 128 == 0 ? 4 : 1;
  step.variant.own = {0, static_cast<int32_t>(bits), words, node.input(3) ? 1 : 0};
  Parameters& p = step.parameters;
  p.depth = depth;
  p.sizes = {static_cast<int32_t>(blocks), static_cast<int32_t>(block), 0, 0};
  p.own_offset = blocks * block * bits / 32;
  choose_block_team(step, divide_up<int64_t>(depth * bits, 32 * words), lowering.limits());
  step.work += (rows + 8) * columns * depth;
  lowering.emit(std::move(step));
}

void lower_block_gather(Lowering& lowering, const Node& node) {
  View codes = lowering.view(node.input(0));
  View zeros = lowering.view(node.input(3));
  const size_t last = codes.rank() - 1;
  const auto axis = static_cast<size_t>(node.get_int("gather_axis"));
  const int64_t bits = node.get_int("bits");
  const int64_t block = node.get_int("block_size");
  require(static_cast<size_t>(node.get_int("quantize_axis")) == last && axis != last,
          "its blocks are not along the last axis, or it gathers along that");
  const bool is_bytes = format_of(codes) == kUInt8;
  require(!is_bytes || bits == 4 || bits == 8, "its codes have 2 bits");
  if (is_bytes && bits == 4) {
    codes = as_nibbles(lowering, codes);
    if (zeros) zeros = as_nibbles(lowering, zeros);
  }
  require(block > 0 && codes.dims.back() % block == 0, "its rows are not whole blocks");
  const int64_t blocks = codes.dims.back() / block;

  // A row that is out of range gets a scale of 0.
  const View indices = lowering.view(node.input(1));
  const auto rows_of = [&](const View& table, int64_t in_block) {
    const View rows = take(lowering, table, axis, indices, kFloat32, kLookUpOrZero);
    Dims dims = rows.dims;
    dims.back() = blocks;
    dims.push_back(in_block);
    return lowering.reshape(rows, dims);
  };
  std::vector<View> operands = {
      rows_of(codes, block), rows_of(lowering.view(node.input(2)), 1), {}};
  if (zeros) {
    operands[2] = rows_of(zeros.sliced(last, 0, blocks), 1);
  } else if (is_bytes) {
    operands[2] = lowering.scalar(static_cast<float>(1 << (bits - 1)));
  }
  const Target target = lowering.target(node.output());
  const View y = lowering.compute(kDequantize, operands, {operands[0].dims, target.format});
  lowering.define(node.output(), lowering.reshape(y, target.dims));
}

}  // namespace tenon::vulkan
