// The rewrites, and what they share. "Planned" ones need every shape, and pass otherwise.
#pragma once

#include "graph/operators.hpp"
#include "graph/rewrites/rewriter.hpp"

namespace tenon::rewrites {

/// Identity, and Dropout outside training.
bool drop_identity(Rewriter& rewriter, const Node& node);
/// Planned: a Cast, Expand, Slice, Concat and so on that gives back its input.
bool drop_no_op(Rewriter& rewriter, const Node& node);
/// Planned: a run of reshapes and transposes, as one of either or none.
bool merge_layout_changes(Rewriter& rewriter, const Node& node);
/// Planned: a Gemm between two reshapes, as the MatMul and Add that other linear layers are.
bool unwrap_gemm(Rewriter& rewriter, const Node& node);
/// Planned: a Softmax between two reshapes that keep its axis, as files before opset 13 have it.
bool unwrap_softmax(Rewriter& rewriter, const Node& node);
/// Planned: a mean over an image's plane, as GlobalAveragePool.
bool name_global_pool(Rewriter& rewriter, const Node& node);

bool fold_batch_norm_into_conv(Rewriter& rewriter, const Node& node);
bool fold_pad_into_conv(Rewriter& rewriter, const Node& node);
/// The division of a LayerNormalization or RMSNormalization.
bool fuse_normalization(Rewriter& rewriter, const Node& node);
/// The scale or the bias after one.
bool fuse_normalization_affine(Rewriter& rewriter, const Node& node);
bool fuse_gelu(Rewriter& rewriter, const Node& node);
/// Planned.
bool fuse_attention(Rewriter& rewriter, const Node& node);

/// In a plan. Gives `id` itself if it has that shape.
ValueId reshaped(Rewriter& rewriter, const Node& origin, ValueId id, const Shape& shape);

/// Float32 or a 16-bit float. Fused operators compute in float32, which is too coarse for more.
bool is_plain_float(DType dtype);
/// The number in such a constant of one element, if combining it with `other` cannot raise that
/// one's rank.
std::optional<double> scalar_beside(const Rewriter& rewriter, ValueId id, ValueId other);

/// These are false for null.
bool is_power(const Rewriter& rewriter, const Node* node, double exponent);
bool is_all_zero(const ConstantPtr& constant);

/// A value combined with a number.
struct ScalarStep {
  ValueId operand;
  double number;
  DType dtype;
  const Node* node;
};

/// `node`, which may be null, as operand * number: a Mul either way round, or a Div.
std::optional<ScalarStep> as_scaling(const Rewriter& rewriter, const Node* node);
/// As operand + number.
std::optional<ScalarStep> as_offset(const Rewriter& rewriter, const Node* node);

}  // namespace tenon::rewrites
