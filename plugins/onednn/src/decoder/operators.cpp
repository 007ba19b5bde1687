#include "decoder/operators.hpp"

namespace tenon::onednn {
namespace {

constexpr const char* kRoundedProduct = "matmul_nbits_8bit_input";

Verdict check_nbits(Node node) {
  if (node.get_int("bits") != 4 && node.get_int("bits") != 8) {
    return decline("its weights have neither 4 nor 8 bits");
  }
  if (node.input(4)) return decline("its blocks are not in order (g_idx)");
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (node.input(i) && !is_fixed(node.input(i))) {
      return decline("the weights are computed at run time");
    }
  }
  return accept();
}

Verdict check_grouped_attention(Node node) {
  constexpr size_t kHeadSinks = 11;
  if (node.get_int("sliding_window_cache") != 0) return decline("its cache slides");
  if (node.get_int("causal") == 0) return decline("it is not causal");
  if (node.output(3)) return decline("the scores are asked for");
  if (node.get_int("smooth_softmax") == 1) return decline("its softmax is smooth");
  for (size_t i = kHeadSinks; i < node.inputs().size(); ++i) {
    if (node.input(i)) return decline("it has sinks, norms or query lengths");
  }
  return accept();
}

}  // namespace

plugin::Pattern rounded_product_pattern() {
  return {kRoundedProduct, "com.microsoft::MatMulNBits", float_types(), 1, 2e-2};
}

Verdict check_rounded_product(const plugin::Match& match) {
  const bool rounds = match.root().op() == "MatMulNBits" && rounds_input(match.root());
  if (rounds == (match.pattern() == kRoundedProduct)) return accept();
  return decline(rounds ? "its accuracy_level is 4" : "its accuracy_level is not 4");
}

Operators decoder_operators() {
  return {{"matmul_nbits", "com.microsoft::MatMulNBits",
           [](Builder& builder, Node node) { lower_block_product(builder, node); }, check_nbits},
          {"grouped_attention", "com.microsoft::GroupQueryAttention", lower_grouped_attention,
           check_grouped_attention}};
}

}  // namespace tenon::onednn
