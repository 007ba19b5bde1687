// The operators that the backend takes, and the patterns that ask the host for them.
#pragma once

#include <tenon/plugin/backend.hpp>

#include "lowering/lowering.hpp"

namespace tenon::vulkan {

std::vector<Pattern> all_patterns(double tolerance);
void lower_node(Lowering& lowering, const Node& node);

/// Takes in the match's next node if it is an activation, which then makes `result` its output.
Activation absorb_activation(Lowering& lowering, Value& result);

void lower_function(Lowering& lowering, const Node& node);
void lower_arithmetic(Lowering& lowering, const Node& node);
void lower_where(Lowering& lowering, const Node& node);

void lower_matmul(Lowering& lowering, const Node& node);
void lower_gemm(Lowering& lowering, const Node& node);
void lower_conv(Lowering& lowering, const Node& node);
void lower_pool(Lowering& lowering, const Node& node);
void lower_attention(Lowering& lowering, const Node& node);

void lower_reduce(Lowering& lowering, const Node& node);
void lower_softmax(Lowering& lowering, const Node& node);
void lower_norm(Lowering& lowering, const Node& node);
/// Emits one of normalise.comp's softmaxes along the last axis.
void emit_softmax(Lowering& lowering, int kind, const View& input, const View& output);

void lower_reshape(Lowering& lowering, const Node& node);
void lower_transpose(Lowering& lowering, const Node& node);
void lower_expand(Lowering& lowering, const Node& node);
void lower_slice(Lowering& lowering, const Node& node);
void lower_split(Lowering& lowering, const Node& node);
void lower_gather(Lowering& lowering, const Node& node);
void lower_concat(Lowering& lowering, const Node& node);
void lower_pad(Lowering& lowering, const Node& node);

}  // namespace tenon::vulkan
