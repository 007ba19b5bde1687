// MatMul, Gemm, and Attention as two products around a softmax.
#include <cmath>
#include <utility>

#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

Dims joined_dims(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// A Q, K or V as [batch, kv heads, queries for each kv head, sequence, head size].
View split_heads(Lowering& lowering, const View& x, int64_t heads, int64_t kv_heads) {
  const int64_t sharing = heads / kv_heads;
  if (x.rank() == 4)
    return lowering.reshape(x, {x.dims[0], kv_heads, sharing, x.dims[2], x.dims[3]});
  return lowering.reshape(x, {x.dims[0], x.dims[1], kv_heads, sharing, x.dims[2] / heads})
      .permuted({0, 2, 3, 1, 4});
}

/// What is added to the scores.
View additive_mask(Lowering& lowering, Value mask) {
  if (mask.dtype() != DType::Bool) return lowering.view(mask);
  View additive = lowering.temporary(dims_of(mask));
  lowering.elementwise(kCopy, {lowering.condition(mask)}, additive, {kBoolToMask});
  return additive;
}

}  // namespace

void lower_matmul(Lowering& lowering, const Node& node) {
  View a = lowering.view(node.input(0));
  View b = lowering.view(node.input(1));
  Dims batch = dims_of(node.output());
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

  Product product = begin_product(lowering, node, {}, plain_order(node.output().rank()),
                                  joined_dims(batch, rows, columns));
  product.a = a.broadcast_to(joined_dims(batch, rows, depth));
  product.b = b.broadcast_to(joined_dims(batch, depth, columns));
  lowering.emit(make_tiled_step(product, lowering.limits()));
}

void lower_gemm(Lowering& lowering, const Node& node) {
  View a = lowering.view(node.input(0));
  View b = lowering.view(node.input(1));
  if (node.get_int("transA") != 0) a = a.transposed();
  if (node.get_int("transB") != 0) b = b.transposed();
  const View c = node.get_float("beta") == 0 ? View() : lowering.view(node.input(2));

  Product product = begin_product(lowering, node, c, {0, 1}, dims_of(node.output()));
  product.a = a;
  product.b = lowering.is_weight(b) ? lowering.compact(b) : b;
  product.scale = node.get_float("alpha");
  if (c) product.bias_scale = node.get_float("beta");
  lowering.emit(make_tiled_step(product, lowering.limits()));
}

void lower_attention(Lowering& lowering, const Node& node) {
  require(!node.input(4) && !node.input(5) && !node.input(6), "it has a key and value cache");
  require(!node.output(1) && !node.output(2) && !node.output(3), "it has more than one output");
  require(node.get_float("softcap") == 0, "it has a soft cap");
  require(node.get_int("left_window_size", -1) < 0 && node.get_int("right_window_size", -1) < 0,
          "it has a sliding window");
  require(node.get_int("softmax_precision", TENON_FLOAT32) == TENON_FLOAT32,
          "its softmax is not in float32");
  const bool is_causal = node.get_int("is_causal") != 0;
  const bool is_guarded = node.get_int("nan_guard") != 0;
  require(!is_causal || !is_guarded, "it is both causal and guarded against NaN");

  const bool is_split = node.input(0).rank() == 4;
  const int64_t heads = is_split ? node.input(0).dim(1) : node.get_int("q_num_heads");
  const int64_t kv_heads = is_split ? node.input(1).dim(1) : node.get_int("kv_num_heads");
  const View q = split_heads(lowering, lowering.view(node.input(0)), heads, kv_heads);
  const View k = split_heads(lowering, lowering.view(node.input(1)), kv_heads, kv_heads);
  const View v = split_heads(lowering, lowering.view(node.input(2)), kv_heads, kv_heads);
  const Dims batch(q.dims.begin(), q.dims.begin() + 3);
  const int64_t queries = q.dims[3];
  const int64_t keys = k.dims[3];
  const int64_t head_size = q.dims[4];

  Product scores;
  scores.a = q;
  scores.b = k.transposed().broadcast_to(joined_dims(batch, head_size, keys));
  scores.output = lowering.temporary(joined_dims(batch, queries, keys));
  scores.scale = node.get_float("scale", 1 / std::sqrt(static_cast<float>(head_size)));
  View hiding;
  if (const Value mask = node.input(3)) {
    require(mask.rank() == 0 || mask.dim(-1) == 1 || mask.dim(-1) == keys,
            "its mask is shorter than its keys");
    const View added = additive_mask(lowering, mask).broadcast_to({batch[0], heads, queries, keys});
    (node.get_int("mask_hides") != 0 ? hiding : scores.bias) =
        lowering.reshape(added, scores.output.dims);
  }
  lowering.emit(make_tiled_step(scores, lowering.limits()));
  if (hiding) {
    const View raw = std::exchange(scores.output, lowering.temporary(hiding.dims));
    // In float16 storage, the lowest masks have become the lowest float16.
    const float limit = lowering.limits().element_bytes == 2 ? -65504.0F : -1e20F;
    lowering.elementwise(kAddOrHide, {raw, hiding}, scores.output, {kIdentity, limit});
  }

  Product mixed;
  mixed.a = lowering.temporary(scores.output.dims);
  const int unmasked = is_guarded ? kGuardedSoftmax : kAttentionSoftmax;
  emit_softmax(lowering, is_causal ? kCausalSoftmax : unmasked, scores.output, mixed.a);
  // Even with four axes, heads lie side by side: that is how the next product reads them.
  const View result =
      lowering.temporary(dims_of(node.output()), is_split ? Order{0, 2, 1, 3} : Order());
  mixed.b = v.broadcast_to(joined_dims(batch, keys, v.dims[4]));
  mixed.output = split_heads(lowering, result, heads, kv_heads);
  lowering.emit(make_tiled_step(mixed, lowering.limits()));
  lowering.define(node.output(), result);
}

}  // namespace tenon::vulkan
