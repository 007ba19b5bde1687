// The operators that the backend takes, and the patterns that ask the host for them.
#pragma once

#include <tenon/plugin/backend.hpp>

#include "lowering/lowering.hpp"

namespace tenon::vulkan {

std::vector<Pattern> all_patterns(double tolerance);
void lower_node(Lowering& lowering, const Node& node);

/// Takes in the match's next nodes if they are an activation, and makes `result` its output.
Activation absorb_activation(Lowering& lowering, Value& result);

/// Reads `x` at `indices` along an axis, whose place their axes take. `operation` is gather.comp's;
/// for kBlend, `indices` and `weights` are compact, and have one more axis, which is summed.
View take(Lowering& lowering, const View& x, size_t axis, const View& indices, Format format,
          int operation = kLookUp, const View& weights = {});
/// The same at places that the host knows.
View take(Lowering& lowering, const View& x, size_t axis, const Dims& picks);

struct Fold {
  int operation = kAdd;
  /// Applied to each element, and to the scaled total.
  int before = kIdentity;
  Activation after = {};
  float scale = 1;
};
/// Folds the last axis of floats, which becomes one of size 1.
View reduce_rows(Lowering& lowering, const View& rows, const Fold& fold, Format format);
/// Emits one of normalise.comp's operations along the last axis. B scales, and C shifts.
void emit_normalise(Lowering& lowering, int operation, const Operands& operands, float epsilon = 0);
/// A list with one number for each entry of `axis`, so that it broadcasts to a tensor of `rank`.
View along_axis(Lowering& lowering, const View& list, size_t axis, size_t rank);

using Lower = void(Lowering& lowering, const Node& node);
// elementwise.cpp
Lower lower_function, lower_arithmetic, lower_comparison, lower_cast, lower_where;
// matmul.cpp, windows.cpp, attention.cpp
Lower lower_matmul, lower_gemm, lower_conv, lower_conv_transpose, lower_pool;
Lower lower_attention, lower_grouped_attention;
// rows.cpp, norms.cpp
Lower lower_reduce, lower_arg, lower_running_total, lower_softmax;
Lower lower_layer_norm, lower_batch_norm, lower_group_norm, lower_local_response;
// movement.cpp, indexing.cpp, resize.cpp
Lower lower_reshape, lower_transpose, lower_expand, lower_tile, lower_slice, lower_split;
Lower lower_concat, lower_pad, lower_trilu;
Lower lower_gather, lower_gather_elements, lower_gather_nd, lower_resize;
// quantization.cpp, blocks.cpp
Lower lower_quantize, lower_dequantize, lower_dynamic_quantize, lower_integer_product;
Lower lower_qlinear_product, lower_block_product, lower_block_gather;

}  // namespace tenon::vulkan
