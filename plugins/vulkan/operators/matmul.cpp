// MatMul and Gemm.
#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

Dims joined_dims(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// A weight costs nothing to lay out as the kernel reads best.
View as_right_operand(Lowering& lowering, const View& b) {
  return lowering.is_weight(b) && !b.is_broadcast() ? lowering.compact(b) : b;
}

}  // namespace

void emit_matmul(Lowering& lowering, Product product) {
  View a = product.a;
  View b = as_right_operand(lowering, product.b);
  Dims batch = product.output.dims;
  batch.resize(batch.size() - (a.rank() > 1 ? 1 : 0) - (b.rank() > 1 ? 1 : 0));
  const int64_t depth = a.dims.back();
  if (a.rank() == 1) a = lowering.reshape(a, {1, depth});
  if (b.rank() == 1) b = lowering.reshape(b, {depth, 1});
  const int64_t columns = b.dims.back();
  if (b.size() == depth * columns) {  // one B for all: the batch is only more rows
    a = lowering.reshape(a, {a.size() / depth, depth});
    b = lowering.reshape(b, {depth, columns});
    batch.clear();
  }
  const int64_t rows = a.dims[a.rank() - 2];

  shape_ending(lowering, product, plain_order(product.output.rank()),
               joined_dims(batch, rows, columns));
  product.a = a.broadcast_to(joined_dims(batch, rows, depth));
  product.b = b.broadcast_to(joined_dims(batch, depth, columns));
  lowering.emit(make_tiled_step(product, lowering.limits()));
}

void lower_matmul(Lowering& lowering, const Node& node) {
  Product product = fuse_ending(lowering, node, {});
  product.a = lowering.view(node.input(0));
  if (node.input(1).rank() == 2) {
    set_weights(lowering, product, node.input(1), 1);
  } else {
    product.b = lowering.view(node.input(1));
  }
  emit_matmul(lowering, std::move(product));
}

void lower_gemm(Lowering& lowering, const Node& node) {
  const View c = node.get_float("beta") == 0 ? View() : lowering.view(node.input(2));
  Product product = fuse_ending(lowering, node, c);
  product.a = lowering.view(node.input(0));
  set_weights(lowering, product, node.input(1), node.get_int("transB") != 0 ? 0 : 1);
  if (node.get_int("transA") != 0) product.a = product.a.transposed();
  if (node.get_int("transB") != 0) product.b = product.b.transposed();
  product.scale = node.get_float("alpha");
  if (c) product.bias_scale = node.get_float("beta");
  emit_matmul(lowering, std::move(product));
}

}  // namespace tenon::vulkan
