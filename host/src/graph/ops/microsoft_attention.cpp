// ONNX Runtime's attention operators, as projections and masks around the standard Attention.
#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// `scores` is [batch, heads, queries, keys].
void check_key_mask(const Inference& op, size_t input, const Shape& scores) {
  if (!op.has(input)) return;
  const int64_t batch = scores[0];
  if (op.rank(input) == 1) {
    if (op.count(input) != 2 * batch) op.expect_shape(input, {batch});
  } else if (op.rank(input) == 2) {
    op.expect_broadcast(input, {batch, scores[3]});
  } else {
    op.expect_shape(input, {batch, scores[2], scores[3]});
  }
}

// A mask is ones and zeros for each key, or for each query and key. As a list it holds where each
// sequence ends, then perhaps where each starts.
ValueId kept_keys(Parts& parts, ValueId mask, int64_t batch, int64_t keys) {
  const Shape shape = parts.shape(mask);
  if (shape.size() > 1) {
    const ValueId spread =
        parts.reshape(mask, {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()});
    return parts.with_number("Greater", spread, 0);
  }
  const ValueId key = parts.cast(parts.iota({keys}), parts.dtype(mask));
  const auto bounds = [&](int64_t first) {
    return parts.reshape(parts.slice(mask, 0, first, first + batch), {batch, 1, 1, 1});
  };
  const ValueId before_end = parts.emit("Less", {key, bounds(0)});
  if (shape[0] == batch) return before_end;
  return parts.emit("And", {before_end, parts.emit("GreaterOrEqual", {key, bounds(batch)})});
}

struct AttentionOperands {
  /// [batch, length, heads * size].
  ValueId query, key, value;
  ValueId mask, bias;
  ValueId past_key, past_value;
};

// Returns the result, then the present key and value if `with_present`.
std::vector<ValueId> attend(Parts& parts, const AttentionOperands& operands, bool with_present) {
  const Node& node = parts.node();
  ValueId bias = operands.bias;
  if (operands.mask != kNone) {
    const Shape key = parts.shape(operands.key);
    const int64_t past = operands.past_key == kNone ? 0 : parts.shape(operands.past_key)[2];
    const ValueId kept = kept_keys(parts, operands.mask, key[0], past + key[1]);
    const ValueId penalty = parts.scalar_like(operands.query, node.get_float("mask_filter_value"));
    bias = parts.plus(parts.emit("Where", {kept, parts.scalar_like(penalty, 0), penalty}), bias);
  }
  // A single query sees every key, however many of them are new.
  const bool sees_all = parts.shape(operands.query)[1] == 1 && parts.shape(operands.key)[1] > 1;
  const int64_t causal = sees_all ? 0 : node.get_int("unidirectional");
  std::vector<Attribute> attributes = {int_attribute("q_num_heads", node.get_int("num_heads")),
                                       int_attribute("kv_num_heads", node.get_int("num_heads")),
                                       int_attribute("is_causal", causal)};
  if (const float scale = node.get_float("scale"); scale != 0) {
    attributes.push_back(float_attribute("scale", scale));
  }
  return parts.emit_many(
      with_present ? 3 : 1, "Attention",
      {operands.query, operands.key, operands.value, bias, operands.past_key, operands.past_value},
      std::move(attributes));
}

// The widths of Q, K and V in the merged weights.
Ints projection_widths(const Node& node, int64_t total) {
  const Dims given = node.get_ints("qkv_hidden_sizes");
  return given.empty() ? Ints(3, total / 3) : Ints(given.begin(), given.end());
}

// Where Attention and QAttention have the inputs that they share.
struct AttentionSlots {
  size_t mask, past, bias;
};

constexpr AttentionSlots kFloatSlots = {3, 4, 5};
constexpr AttentionSlots kQuantisedSlots = {5, 8, SIZE_MAX};

void infer_projected_attention(Inference& op, const AttentionSlots& slots, DType type) {
  op.expect_rank(0, 3);
  op.expect_rank(1, 2);
  op.expect_rank(slots.past, 5);
  const Shape& x = op.shape(0);
  const int64_t total = op.shape(1)[1];
  op.expect_shape(1, {x[2], total});
  op.expect_shape(2, {total});
  const int64_t heads = op.positive("num_heads");
  const Ints widths = projection_widths(op.node(), total);
  if (widths.size() != 3 || widths[0] != widths[1] || widths[0] < 1 || widths[2] < 1 ||
      widths[0] % heads != 0 || widths[2] % heads != 0 ||
      checked_add(checked_mul(widths[0], 2), widths[2]) != total) {
    fail("weights of shape {} do not divide into Q, K and V of widths {} with {}",
         shape_text(op.shape(1)), list_text(widths), counted(heads, "head"));
  }
  if (widths[0] != widths[2] && (op.has(slots.past) || op.node().output(1) != kNone)) {
    fail("K and V differ in width, so they cannot share a past or a present");
  }
  Shape cache = {2, x[0], heads, op.has(slots.past) ? op.shape(slots.past)[3] : 0,
                 widths[0] / heads};
  op.expect_shape(slots.past, cache);
  if (op.node().get_int("past_present_share_buffer") == 0) {
    cache[3] += x[1];
    const Shape scores = {x[0], heads, x[1], cache[3]};
    check_key_mask(op, slots.mask, scores);
    op.expect_broadcast(slots.bias, scores);
  }
  op.output(0, {x[0], x[1], widths[2]}, type);
  op.output(1, cache, type);
}

void infer_quantised_attention(Inference& op) {
  infer_projected_attention(op, kQuantisedSlots, op.dtype(2));
  for (const size_t input : {3, 6}) op.expect_one_element(input);
  for (const size_t input : {4, 7}) op.expect_one_or_each(input, op.shape(1)[1]);
}

std::string_view projected_attention_obstacle(const Graph& /*graph*/, const Node& node) {
  if (node.get_int("do_rotary") != 0) return "do_rotary";
  return node.get_int("past_present_share_buffer") != 0 ? "a shared past buffer" : "";
}

bool projected_attention_parts(Parts& parts) {
  const Node& node = parts.node();
  const bool quantised = node.op == "QAttention";
  const AttentionSlots slots = quantised ? kQuantisedSlots : kFloatSlots;
  // One product, cut afterwards: cutting the weights would copy them.
  const ValueId projected =
      quantised ? parts.integer_product({parts.input(0), parts.input(3), parts.input(6)},
                                        {parts.input(1), parts.input(4), parts.input(7)})
                : parts.emit("MatMul", {parts.input(0), parts.input(1)});
  const ValueId merged = parts.plus(projected, parts.input(2));
  const std::vector<ValueId> qkv = parts.emit_many(
      3, "Split", {merged, parts.ints(projection_widths(node, parts.shape(merged)[2]))},
      {int_attribute("axis", 2)});
  const auto past = [&](int index) {
    if (!parts.has(slots.past)) return kNone;
    return parts.emit("Gather", {parts.input(slots.past), parts.scalar(DType::Int64, index)});
  };
  const std::vector<ValueId> results = attend(
      parts,
      {qkv[0], qkv[1], qkv[2], parts.input(slots.mask), parts.input(slots.bias), past(0), past(1)},
      parts.wants(1));
  parts.finish(0, results[0]);
  if (parts.wants(1)) {
    const ValueId present = parts.concat({results[1], results[2]}, 0);
    parts.finish(1, parts.reshape(present, parts.shape(node.outputs[1])));
  }
  return true;
}

std::string_view unknown_layout(const Node& node) {
  if (node.input(1) == kNone || node.input(2) == kNone) return "packed inputs";
  return node.input(8) != kNone || node.input(9) != kNone ? "a shared past buffer" : "";
}

std::string_view multi_head_attention_obstacle(const Graph& /*graph*/, const Node& node) {
  return node.output(3) != kNone ? "the output qk" : unknown_layout(node);
}

void infer_multi_head_attention(Inference& op) {
  if (const std::string_view layout = unknown_layout(op.node()); !layout.empty()) {
    raise(ErrorCode::Unsupported, "it is not supported with {}", layout);
  }
  const int64_t heads = op.positive("num_heads");
  op.expect_rank(0, 3);
  const Shape& q = op.shape(0);
  const int64_t key_size = head_size(op, 0, heads);
  // In cross attention K and V may come projected and split into heads already.
  const bool by_head = op.rank(1) == 4;
  for (const size_t input : {1, 2}) op.expect_rank(input, by_head ? 4 : 3);
  const int64_t length = op.shape(1)[by_head ? 2 : 1];
  const int64_t value_size = by_head ? op.shape(2)[3] : head_size(op, 2, heads);
  const auto operand = [&](int64_t size) {
    return by_head ? Shape{q[0], heads, length, size} : Shape{q[0], length, heads * size};
  };
  op.expect_shape(1, operand(key_size));
  op.expect_shape(2, operand(value_size));
  op.expect_shape(3, {(2 * q[2]) + (heads * value_size)});
  if (op.has(6) != op.has(7)) fail("past_key and past_value go together");
  op.expect_rank(6, 4);
  const int64_t past = op.has(6) ? op.shape(6)[2] : 0;
  op.expect_shape(6, {q[0], heads, past, key_size});
  op.expect_shape(7, {q[0], heads, past, value_size});
  const Shape scores = {q[0], heads, q[1], past + length};
  check_key_mask(op, 4, scores);
  op.expect_broadcast(5, scores);
  op.output(0, {q[0], q[1], heads * value_size});
  op.output(1, {q[0], heads, past + length, key_size});
  op.output(2, {q[0], heads, past + length, value_size});
  op.output(3, scores);
}

bool multi_head_attention_parts(Parts& parts) {
  const int64_t query_width = parts.shape(parts.input(0))[2];
  const auto operand = [&](int64_t input) {
    const ValueId value = parts.input(input);
    const Shape shape = parts.shape(value);
    if (shape.size() == 4) return parts.merge_heads(value);
    if (!parts.has(3)) return value;
    const int64_t first = input * query_width;
    return parts.plus(value, parts.slice(parts.input(3), 0, first, first + shape[2]));
  };
  const std::vector<ValueId> results = attend(parts,
                                              {operand(0), operand(1), operand(2), parts.input(4),
                                               parts.input(5), parts.input(6), parts.input(7)},
                                              parts.wants(1) || parts.wants(2));
  for (size_t i = 0; i < results.size(); ++i) parts.finish(i, results[i]);
  return true;
}

}  // namespace

Rows microsoft_attention_rows() {
  const std::string common =
      "num_heads:int! unidirectional:flag=0 scale:float=0 mask_filter_value:float=-10000 ";
  return {
      {"com.microsoft::Attention",
       "input:float weights:input bias?:input mask_index?:index past?:input attention_bias?:input "
       "past_sequence_length?:int32 -> output present?",
       common + "qkv_hidden_sizes:ints do_rotary:flag=0 rotary_embedding_dim:int "
                "past_present_share_buffer:flag=0",
       [](Inference& op) { infer_projected_attention(op, kFloatSlots, op.dtype(0)); },
       projected_attention_parts, projected_attention_obstacle},
      {"com.microsoft::QAttention",
       "input:byte weight:byte bias:float input_scale:bias weight_scale:bias mask_index?:index "
       "input_zero_point?:input weight_zero_point?:weight past?:bias -> output present?",
       common + "do_rotary:flag=0 past_present_share_buffer:flag=0", infer_quantised_attention,
       projected_attention_parts, projected_attention_obstacle},
      {"com.microsoft::MultiHeadAttention",
       "query:float key?:query value?:query bias?:query key_padding_mask?:index "
       "attention_bias?:query past_key?:query past_value?:query past_sequence_length?:int32 "
       "cache_indirection?:int32 -> output present_key? present_value? qk?",
       common, infer_multi_head_attention, multi_head_attention_parts,
       multi_head_attention_obstacle},
  };
}

}  // namespace tenon::ops
