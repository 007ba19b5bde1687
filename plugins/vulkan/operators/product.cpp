#include "operators/product.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

/// The shape of a workgroup of product.glsl.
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
// the more sums the better. It compiles such kernels slowly, though.
constexpr CostModel kShuffleCosts = {22, 2, 3e5};

/// The last fits Vulkan's least limits.
std::vector<Tile> tiles_for(const Limits& limits) {
  if (limits.shuffle_lanes == 0) return {std::begin(kGpuTiles), std::end(kGpuTiles)};
  const auto tile = [&](int rows, int quads) {
    return Tile{1, limits.shuffle_lanes, rows, quads, 1};
  };
  // 7 rows divide 224-pixel networks.
  return {tile(8, 8), tile(7, 8), tile(7, 4), tile(2, 8), tile(1, 2)};
}

Tile choose_tile(int64_t batch, int64_t rows, int64_t columns, int64_t depth,
                 const Limits& limits) {
  const bool shuffles = limits.shuffle_lanes != 0;
  const CostModel costs = shuffles ? kShuffleCosts : kGpuCosts;
  const std::vector<Tile> tiles = tiles_for(limits);
  Tile best = tiles.back();
  double least = 0;
  for (const Tile& tile : tiles) {
    if (tile.threads() > limits.max_threads || tile.shared_bytes() > limits.shared_bytes) continue;
    const int64_t groups =
        batch * divide_up(rows, tile.tile_rows()) * divide_up(columns, tile.tile_columns());
    const int64_t fetched = tile.tile_rows() + tile.tile_columns();
    const int64_t loads =
        shuffles ? fetched : (2 * fetched) + (tile.threads() * (tile.rows + (4 * tile.quads)));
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

Product fuse_ending(Lowering& lowering, const Node& node, View bias, const Order& order) {
  Product product;
  product.bias = std::move(bias);
  Value result = node.output();
  while (const Value addend = addend_of(lowering.follower(), result)) {
    View& place = product.bias ? product.residual : product.bias;
    if (place || (product.bias && addend.size() != result.size())) break;
    place = lowering.view(addend);
    result = lowering.follower().output();
    lowering.absorb();
  }
  product.activation = absorb_activation(lowering, result);
  product.output = lowering.temporary(lowering.target(result), order);
  lowering.define(result, product.output);
  return product;
}

void shape_ending(Lowering& lowering, Product& product, const Order& order, const Dims& dims) {
  const Dims whole = product.output.dims;
  for (View* view : {&product.output, &product.bias, &product.residual}) {
    if (!*view) continue;
    *view = view->broadcast_to(whole).permuted(order);
    *view = lowering.reshape(view == &product.residual ? lowering.compact(*view) : *view, dims);
  }
}

Step make_product_step(Kernel kernel, const Product& product) {
  const size_t batch_rank = product.output.rank() - 2;
  // With no activation as a clip that never bites, all of a network's layers share few pipelines.
  Activation activation = product.activation;
  if (activation.function == kIdentity) activation = {kClip, -kInfinity, kInfinity};
  Step step = make_step(kernel, {product.a, product.b, product.bias, product.output}, batch_rank,
                        activation);
  attach(step, kOperandD, product.residual);
  step.parameters.has_residual = product.residual ? 1 : 0;
  attach(step, kOperandE, product.scales);
  step.parameters.has_scales = product.scales ? 1 : 0;
  step.parameters.rows = product.output.dims[batch_rank];
  step.parameters.depth = product.b ? product.b.dims[batch_rank] : 0;
  step.parameters.scale = product.scale;
  step.parameters.bias_scale = product.bias_scale;
  step.work += product.output.size() * step.parameters.depth;
  return step;
}

Step make_tiled_step(const Product& product, const Limits& limits) {
  const bool is_exact = format_of(product.output) == kInt32;
  const Kernel tiled = is_exact ? Kernel::IntegerProduct : Kernel::Product;
  const Kernel shuffled = is_exact ? Kernel::ShuffledIntegerProduct : Kernel::ShuffledProduct;
  Step step = make_product_step(limits.shuffle_lanes == 0 ? tiled : shuffled, product);
  const int64_t rows = step.parameters.rows;
  const int64_t columns = step.parameters.columns;
  const int64_t batch = product.output.size() / (rows * columns);
  const Tile tile = choose_tile(batch, rows, columns, step.parameters.depth, limits);
  set_threads(step, tile.threads_x, tile.threads_y);
  step.variant.own = {tile.rows, tile.quads, tile.depth_quads, 0};
  step.groups = batch * divide_up(rows, tile.tile_rows()) * divide_up(columns, tile.tile_columns());
  const int64_t slices = divide_up(step.parameters.depth, 4 * tile.depth_quads) + 1;
  const int turns = step.kernel == shuffled ? 1 : tile.depth_quads + 2;
  step.loop_steps = slices * turns + tile.rows * (5 * tile.quads + 1) + 1;
  return step;
}

}  // namespace tenon::vulkan
