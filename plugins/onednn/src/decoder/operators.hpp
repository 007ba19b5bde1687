// The operators of language models, and the hooks by which the others hand block weights over.
#pragma once

#include "operators/operators.hpp"

namespace tenon::onednn {

Operators decoder_operators();

/// Whether a MatMulNBits lets its input be rounded to bytes.
inline bool rounds_input(Node node) { return node.get_int("accuracy_level") == 4; }
/// MatMulNBits again, for those nodes: it has a tolerance of its own.
plugin::Pattern rounded_product_pattern();
/// Keeps those nodes to that pattern, and all others out of it.
Verdict check_rounded_product(const plugin::Match& match);

/// False, with nothing done, unless the node multiplies by block weights, or transposes them for a
/// node that does.
bool lower_block_product(Builder& builder, Node node);

void lower_grouped_attention(Builder& builder, Node node);

}  // namespace tenon::onednn
