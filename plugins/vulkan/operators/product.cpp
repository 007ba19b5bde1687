#include "operators/product.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

/// The shape of a workgroup of product.comp.
struct Tile {
  int threads_x;
  int threads_y;
  /// Of sums, in one thread.
  int rows;
  int quads;
  int depth_quads;

  int threads() const { return threads_x * threads_y; }
  int64_t tile_rows() const { return threads_y * rows; }
  int64_t tile_columns() const { return 4 * threads_x * quads; }
  int64_t shared_bytes() const { return 16 * depth_quads * (tile_rows() + 1 + tile_columns()); }
};

/// What tiles are compared by. Costs are in multiply-adds.
struct CostModel {
  /// Of one element moved between registers and shared or global memory.
  double load_cost;
  /// Workgroups that it takes to fill the device.
  int64_t parallel_groups;
  /// One run's share of compiling the code for one quad of sums.
  double code_cost;
};

// A GPU's threads have room for 64 sums. Each of its tiles is a whole number of 64-wide waves.
constexpr CostModel kGpuCosts = {4, 48, 0};
constexpr Tile kGpuTiles[] = {{16, 16, 8, 2, 4}, {16, 16, 8, 1, 4}, {16, 16, 4, 1, 4},
                              {16, 8, 8, 1, 4},  {8, 16, 8, 1, 4},  {8, 8, 4, 1, 4},
                              {4, 32, 4, 1, 4},  {8, 8, 2, 1, 8},   {16, 4, 1, 1, 8}};

// A software device loads lane by lane but multiplies a vector at a time, and spills cheaply, so
// the more sums the better. It compiles such kernels slowly, though. 14 rows divide 224-pixel
// networks.
constexpr CostModel kSoftwareCosts = {100, 2, 1e6};
constexpr Tile kSoftwareTiles[] = {{8, 8, 16, 4, 2}, {8, 8, 14, 4, 2},  {8, 4, 14, 4, 2},
                                   {4, 8, 14, 4, 2}, {2, 16, 14, 4, 2}, {2, 16, 14, 2, 2},
                                   {4, 4, 8, 2, 2},  {4, 4, 2, 1, 2},   {8, 1, 1, 1, 2}};

Tile choose_tile(int64_t batch, int64_t rows, int64_t columns, int64_t depth,
                 const Limits& limits) {
  const CostModel costs = limits.software ? kSoftwareCosts : kGpuCosts;
  const Span<Tile> tiles = limits.software ? Span<Tile>(kSoftwareTiles, std::size(kSoftwareTiles))
                                           : Span<Tile>(kGpuTiles, std::size(kGpuTiles));
  Tile best = tiles.back();  // fits Vulkan's least limits
  double least = 0;
  for (const Tile& tile : tiles) {
    if (tile.threads() > limits.max_threads || tile.shared_bytes() > limits.shared_bytes) continue;
    const int64_t groups =
        batch * divide_up(rows, tile.tile_rows()) * divide_up(columns, tile.tile_columns());
    const int64_t loads = tile.threads() * (tile.rows + 4 * tile.quads) +
                          2 * (tile.tile_rows() + tile.tile_columns());
    const double each = tile.tile_rows() * tile.tile_columns() + costs.load_cost * loads;
    const double cost = each * depth * std::max(groups, costs.parallel_groups) +
                        costs.code_cost * tile.rows * tile.quads;
    if (least == 0 || cost < least) {
      best = tile;
      least = cost;
    }
  }
  return best;
}

/// The other operand of a following Add that leaves the shape as it is; else absent.
Value addend_of(const Node& next, Value result) {
  if (!next || next.op() != "Add" || next.output().shape() != result.shape()) return {};
  const Value other = next.input(next.input(0) == result ? 1 : 0);
  return other == result ? Value() : other;
}

}  // namespace

Product begin_product(Lowering& lowering, const Node& node, View bias, const Order& order,
                      const Dims& dims) {
  Value result = node.output();
  View residual;
  while (const Value addend = addend_of(lowering.follower(), result)) {
    View& place = bias ? residual : bias;
    if (place || (bias && addend.size() != result.size())) break;
    place = lowering.view(addend);
    result = lowering.follower().output();
    lowering.absorb();
  }

  Product product;
  product.activation = absorb_activation(lowering, result);
  const View output = lowering.temporary(dims_of(result), order);
  lowering.define(result, output);
  const auto in_order = [&](const View& view) {
    return view.broadcast_to(output.dims).permuted(order);
  };
  product.output = lowering.reshape(in_order(output), dims);
  if (bias) product.bias = lowering.reshape(in_order(bias), dims);
  if (residual) product.residual = lowering.reshape(lowering.compact(in_order(residual)), dims);
  return product;
}

Step make_product_step(Kernel kernel, const Product& product) {
  const size_t batch_rank = product.output.rank() - 2;
  // With no activation as a clip that never bites, all of a network's layers share few pipelines.
  Activation activation = product.activation;
  if (activation.function == kIdentity) activation = {kClip, -kInfinity, kInfinity};
  Step step = make_step(kernel, {product.a, product.b, product.bias, product.output}, batch_rank,
                        activation);
  if (product.residual) {
    step.slots[kResidual] = product.residual.place.buffer;
    step.parameters.has_residual = 1;
  }
  step.parameters.rows = product.output.dims[batch_rank];
  step.parameters.depth = product.b.dims[batch_rank];
  step.parameters.scale = product.scale;
  step.parameters.bias_scale = product.bias_scale;
  return step;
}

Step make_tiled_step(const Product& product, const Limits& limits) {
  Step step = make_product_step(Kernel::Product, product);
  const int64_t rows = step.parameters.rows;
  const int64_t columns = step.parameters.columns;
  const int64_t batch = product.output.size() / (rows * columns);
  const Tile tile = choose_tile(batch, rows, columns, step.parameters.depth, limits);
  set_threads(step, tile.threads_x, tile.threads_y);
  step.variant.own = {tile.rows, tile.quads, tile.depth_quads, 0};
  step.groups = batch * divide_up(rows, tile.tile_rows()) * divide_up(columns, tile.tile_columns());
  const int64_t slices = divide_up(step.parameters.depth, 4 * tile.depth_quads) + 1;
  step.loop_steps = slices * (tile.depth_quads + 2) + tile.rows * (5 * tile.quads + 1) + 1;
  return step;
}

}  // namespace tenon::vulkan
