// Products with block weights, and a gated pair of them as one step.
#include <algorithm>

#include "decoder/block_weights.hpp"
#include "decoder/operators.hpp"
#include "operators/tail.hpp"

namespace tenon::onednn {
namespace {

constexpr size_t kNBitsBias = 5;

/// activation(input * weights + bias + addend), times input * up + up_bias if it is gated.
struct BlockLayer {
  const BlockKernels* kernels;
  Matrix input;
  /// A row of groups for each of the input's. The stride is in bytes.
  Matrix groups;
  BlockPanels weights;
  Epilogue epilogue;
  BlockPanels up = {};
  const float* up_bias = nullptr;
  Matrix output = {};

  void prepare(const Run& run, Range rows) const {
    for (size_t r = rows.begin; r < rows.end; ++r) {
      kernels->prepare(run.read(input).row(r), input.columns, weights,
                       run.write<std::byte>(groups).row(r));
    }
  }

  void multiply(const Run& run, Range rows, size_t column) const {
    const auto from = [&](BlockPanels panels) {
      panels.data += column * panels.column_bytes();
      return panels;
    };
    BlockProduct product = {rows.size(),
                            std::min(run.kernels.panel_width, output.columns - column),
                            run.read<std::byte>(groups).from(rows.begin),
                            from(weights),
                            run.write(output).from(rows.begin, column),
                            epilogue.bias == nullptr ? nullptr : epilogue.bias + column,
                            run.read(epilogue.addend).from(rows.begin, column)};
    kernels->multiply(product);
    for (size_t r = 0; r < rows.size() && !epilogue.activation.is_identity(); ++r) {
      run.kernels.activate(epilogue.activation, product.output.row(r), product.output.row(r),
                           product.columns);
    }
    if (up.data == nullptr) return;
    product.weights = from(up);
    product.bias = up_bias == nullptr ? nullptr : up_bias + column;
    product.addend = {};
    product.factor = run.read(output).from(rows.begin, column);
    kernels->multiply(product);
  }
};

void emit_block_layer(Builder& builder, const BlockLayer& layer) {
  // A task's groups stay in the second-level cache while panel after panel goes by.
  constexpr size_t kCachedBytes = size_t{192} << 10U;
  constexpr size_t kRowsToShare = 8;
  const size_t tile = decoder_kernels(builder.kernels()).tile_rows;
  const size_t rows = layer.input.rows;
  const size_t down = divide_up(rows, std::max(kCachedBytes / layer.groups.stride, 8 * tile));
  const size_t panels = divide_up(layer.output.columns, builder.kernels().panel_width);
  const size_t threads =
      builder.threads_for(std::max(rows, size_t{2}) * layer.input.columns * layer.output.columns);
  const size_t shares = divide_up(rows, kRowsToShare);
  builder.emit(
      layer.up.data == nullptr ? "block_product" : "gated_block_product",
      {layer.input.place, layer.groups.place, layer.epilogue.addend.place, layer.output.place}, 0,
      [=](const Run& run) {
        const Team team = run.team.at_most(threads);
        team.run(shares, [&](size_t share, size_t /*worker*/) {
          layer.prepare(run, Range(rows, shares, share));
        });
        team.run(down * panels, [&](size_t task, size_t /*worker*/) {
          layer.multiply(run, Range(rows, down, task / panels, tile),
                         task % panels * run.kernels.panel_width);
        });
      });
}

struct GatedProduct {
  Node product;
  Node up;
  BlockSource source;
};

/// The Mul of the gate's result with a second product of the same input.
std::optional<GatedProduct> find_up(const Builder& builder, Node gate, const BlockSource& source,
                                    Value gated) {
  const Node product = builder.only_reader(gated);
  if (!product || product.op() != "Mul") return std::nullopt;
  const Value other = product.input(product.input(0) == gated ? 1 : 0);
  const Node up = builder.node(builder.region().producer(other));
  if (!up || builder.is_absorbed(up) || !builder.only_reader(other)) return std::nullopt;
  const std::optional<BlockSource> second = block_source(builder, up);
  if (!second || up.input(0) != gate.input(0) || other.shape() != gated.shape() ||
      second->bits != source.bits || second->block != source.block ||
      rounds_input(up) != rounds_input(gate)) {
    return std::nullopt;
  }
  return GatedProduct{product, up, *second};
}

}  // namespace

bool lower_block_product(Builder& builder, Node node) {
  if (node.op() == "Transpose") {
    const Node reader = builder.only_reader(node.output());
    return reader && reader.input(1) == node.output() && block_source(builder, reader);
  }
  const std::optional<BlockSource> source = block_source(builder, node);
  if (!source) return false;
  const DecoderKernels& all = decoder_kernels(builder.kernels());
  const bool on_bytes = rounds_input(node) && all.on_bytes.multiply != nullptr &&
                        source->block % ByteGroup::kDepth == 0;
  const BlockKernels& kernels = on_bytes ? all.on_bytes : all.on_floats;
  const Tail tail = find_tail(builder, node.output(), node.input(kNBitsBias),
                              {node.output().rank() - 1, true, true});
  tail.absorb(builder);

  const Matrix input = builder.matrix(builder.view(node.input(0)), source->depth);
  const BlockPanels weights = pack_blocks(builder, *source);
  const size_t row_bytes =
      weights.blocks * weights.block / kernels.group_depth * kernels.group_bytes;
  const View groups = builder.allocate(
      {static_cast<int64_t>(input.rows), static_cast<int64_t>(row_bytes)}, DType::UInt8);
  BlockLayer layer = {&kernels,
                      input,
                      *as_matrix(groups, row_bytes),
                      weights,
                      {builder.floats(tail.bias), {}, tail.activation}};
  if (tail.addend)
    layer.epilogue.addend = builder.matrix(builder.view(tail.addend), source->columns);
  Value result = tail.output;
  if (const std::optional<GatedProduct> gated = find_up(builder, node, *source, result)) {
    builder.absorb(gated->up);
    builder.absorb(gated->product);
    layer.up = pack_blocks(builder, gated->source);
    layer.up_bias = builder.floats(gated->up.input(kNBitsBias));
    result = gated->product.output();
  }
  const View output = builder.allocate(dims_of(result));
  layer.output = *as_matrix(output, source->columns);
  emit_block_layer(builder, layer);
  builder.define(result, output);
  return true;
}

}  // namespace tenon::onednn
