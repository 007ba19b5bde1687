// The attention and the position embedding of ONNX Runtime's language models.
#include <algorithm>
#include <string>
#include <tenon/kit/grouped_attention.hpp>
#include <utility>
#include <vector>

#include "graph/literals.hpp"
#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

using Gqa = kit::GqaInput;

void check_grouped_attributes(const Inference& op) {
  const Node& node = op.node();
  if (op.has(Gqa::kKeyScale) || op.has(Gqa::kValueScale) ||
      node.get_string("k_quant_type") != "NONE" || node.get_string("v_quant_type") != "NONE") {
    raise(ErrorCode::Unsupported, "a quantised key-value cache is not supported");
  }
  const int64_t window = node.get_int("local_window_size");
  if (window < -1 || window == 0) {
    fail("attribute \"local_window_size\" is {}; expected -1, or 1 or more", window);
  }
  if (window > 0 && node.get_int("causal") == 0) fail("a local window needs \"causal\"");
  if (const int64_t output = node.get_int("qk_output"); output < 0 || output > 2) {
    fail("attribute \"qk_output\" is {}; expected 0 to 2", output);
  }
  if (node.output(3) != kNone && node.get_int("qk_output") == 0) {
    fail("output_qk needs the attribute \"qk_output\"");
  }
  const auto expect_both = [&](size_t first) {
    if (op.has(first) != op.has(first + 1)) {
      fail("{} and {} go together", op.name(first), op.name(first + 1));
    }
  };
  for (const size_t first : {Gqa::kKey, Gqa::kPastKey, Gqa::kCosines, Gqa::kQueryNorm})
    expect_both(first);
}

void check_grouped_rotation(const Inference& op, int64_t batch, int64_t length, int64_t size) {
  if (op.node().get_int("do_rotary") == 0) return;
  if (!op.has(Gqa::kCosines)) fail("do_rotary needs cos_cache and sin_cache");
  op.expect_rank(Gqa::kCosines, 2);
  op.expect_shape(Gqa::kSines, op.shape(Gqa::kCosines));
  if (const int64_t pairs = op.shape(Gqa::kCosines)[1]; pairs == 0 || pairs > size / 2) {
    fail("cannot rotate {} of a head of {}", counted(pairs, "pair"), counted(size, "element"));
  }
  op.expect_rank(Gqa::kPositions, 2);
  if (op.has(Gqa::kPositions) && op.shape(Gqa::kPositions)[1] > length)
    length = op.shape(Gqa::kPositions)[1];
  op.expect_shape(Gqa::kPositions, {batch, length});
}

void infer_grouped_attention(Inference& op) {
  check_grouped_attributes(op);
  const int64_t heads = op.positive("num_heads");
  const int64_t shared = op.positive("kv_num_heads");
  if (heads % shared != 0) fail("{} do not share {} evenly", counted(heads, "head"), shared);
  op.expect_rank(Gqa::kQuery, 3);
  const int64_t batch = op.shape(Gqa::kQuery)[0];
  const int64_t length = op.shape(Gqa::kQuery)[1];
  const int64_t size = head_size(
      op, Gqa::kQuery, op.has(Gqa::kKey) ? heads : checked_add(heads, checked_mul(2, shared)));
  if (size == 0) fail("its heads are empty");
  op.expect_rank(Gqa::kKey, 3);
  const int64_t new_keys = op.has(Gqa::kKey) ? op.shape(Gqa::kKey)[1] : length;
  for (const size_t input : {Gqa::kKey, Gqa::kValue}) {
    op.expect_shape(input, {batch, new_keys, shared * size});
  }
  op.expect_rank(Gqa::kPastKey, 4);
  const int64_t past = op.has(Gqa::kPastKey) ? op.shape(Gqa::kPastKey)[2] : 0;
  for (const size_t input : {Gqa::kPastKey, Gqa::kPastValue}) {
    op.expect_shape(input, {batch, shared, past, size});
  }
  // Some exporters write the lengths as [batch, 1].
  for (const size_t input : {Gqa::kLasts, Gqa::kCounts}) {
    if (op.has(input) && op.count(input) != batch) op.expect_shape(input, {batch});
  }
  const int64_t total = op.one_int(Gqa::kTotalLength);
  if (total < 1) fail("total_sequence_length is {}; expected 1 or more", total);
  const bool slides = op.node().get_int("sliding_window_cache") != 0;
  const int64_t window = op.node().get_int("local_window_size");
  if (slides && (window < 1 || past < window)) {
    fail("a sliding cache of {} does not hold a local window of {}", past, window);
  }

  check_grouped_rotation(op, batch, length, size);
  op.expect_rank(Gqa::kBias, 4);
  if (op.has(Gqa::kBias)) {
    const Shape& bias = op.shape(Gqa::kBias);
    op.expect_broadcast(Gqa::kBias, {batch, heads, length, bias[3]});
  }
  op.expect_shape(Gqa::kSinks, {heads});
  for (const size_t input : {Gqa::kQueryNorm, Gqa::kKeyNorm}) op.expect_shape(input, {size});
  if (op.node().get_float("scale") == 0) {
    op.set(float_attribute("scale", default_attention_scale(size)));
  }
  op.output(0, {batch, length, heads * size});
  for (const size_t output : {1, 2}) {
    op.output(output, {batch, shared, slides ? past : std::max(past, total), size});
  }
  op.output(3, {batch, heads, length, total});
}

// Whether standard operators can say what the node does.
bool has_plain_grouped_form(const Parts& parts) {
  const Node& node = parts.node();
  const int64_t length = parts.shape(parts.input(Gqa::kQuery))[1];
  return node.inputs.size() <= Gqa::kPositions && !parts.wants(3) && node.get_int("causal") != 0 &&
         node.get_int("smooth_softmax") != 1 && node.get_int("sliding_window_cache") == 0 &&
         (!parts.has(Gqa::kKey) || parts.shape(parts.input(Gqa::kKey))[1] == length);
}

bool grouped_attention_parts(Parts& parts) {
  if (!has_plain_grouped_form(parts)) return false;
  const Node& node = parts.node();
  const int64_t heads = node.get_int("num_heads");
  const int64_t shared = node.get_int("kv_num_heads");
  const Shape result = parts.shape(node.outputs[0]);
  const int64_t batch = result[0];
  const int64_t length = result[1];
  const int64_t size = result[2] / heads;
  const int64_t past = parts.has(Gqa::kPastKey) ? parts.shape(parts.input(Gqa::kPastKey))[2] : 0;
  const int64_t capacity =
      std::max(past, integers_of(*parts.constant(parts.input(Gqa::kTotalLength)))[0]);
  if (capacity < length) return false;

  std::vector<ValueId> qkv = {parts.input(Gqa::kQuery), parts.input(Gqa::kKey),
                              parts.input(Gqa::kValue)};
  if (!parts.has(Gqa::kKey)) {
    qkv = parts.emit_many(3, "Split",
                          {qkv[0], parts.ints({heads * size, shared * size, shared * size})},
                          {int_attribute("axis", 2)});
  }
  for (size_t i = 0; i < qkv.size(); ++i)
    qkv[i] = parts.split_heads(qkv[i], i == 0 ? heads : shared);

  const ValueId last =
      parts.reshape(parts.cast(parts.input(Gqa::kLasts), DType::Int64), {batch, 1});
  const ValueId first =
      parts.emit("Max", {parts.emit("Sub", {last, parts.dims({length - 1})}), parts.ints({0})});
  const ValueId positions = parts.plus(first, parts.iota({length}));
  for (size_t i = 0; i < 2 && node.get_int("do_rotary") != 0; ++i) {
    qkv[i] = parts.emit(
        "RotaryEmbedding",
        {qkv[i], parts.input(Gqa::kCosines), parts.input(Gqa::kSines), positions},
        {int_attribute("interleaved", node.get_int("rotary_interleaved")),
         int_attribute("rotary_embedding_dim", 2 * parts.shape(parts.input(Gqa::kCosines))[1])});
  }

  const ValueId slot = parts.iota({capacity});
  const auto present = [&](ValueId added, size_t past_input) {
    const DType type = parts.dtype(added);
    ValueId cache = parts.filled(type, {batch, shared, capacity, size}, 0);
    if (past > 0) {
      const ValueId is_past = parts.emit(
          "Less", {parts.reshape(slot, {capacity, 1}), parts.reshape(first, {batch, 1, 1, 1})});
      const ValueId room = parts.dims({0, 0, 0, 0, 0, 0, capacity - past, 0});
      cache = parts.emit("Where", {is_past, parts.emit("Pad", {parts.input(past_input), room}),
                                   parts.scalar(type, 0)});
    }
    return parts.emit("TensorScatter", {cache, added, parts.reshape(first, {batch})});
  };
  const ValueId keys = present(qkv[1], Gqa::kPastKey);
  const ValueId values = present(qkv[2], Gqa::kPastValue);

  const ValueId newest = parts.reshape(parts.emit("Min", {positions, last}), {batch, 1, length, 1});
  const ValueId age = parts.emit("Sub", {newest, slot});
  ValueId visible = parts.emit("GreaterOrEqual", {age, parts.ints({0})});
  if (const int64_t window = node.get_int("local_window_size"); window > 0) {
    visible = parts.emit("And", {visible, parts.emit("Less", {age, parts.ints({window})})});
  }
  const ValueId y = parts.emit("Attention", {qkv[0], keys, values, visible},
                               parts.attributes({"scale", "softcap"}));
  parts.finish(0, parts.merge_heads(y));
  parts.finish(1, keys);
  parts.finish(2, values);
  return true;
}

void infer_microsoft_rotary(Inference& op) {
  if (op.rank(0) != 3) op.expect_rank(0, 4);
  op.expect_rank(2, 2);
  op.expect_shape(3, op.shape(2));
  const Shape& x = op.shape(0);
  const int64_t pairs = op.shape(2)[1];
  int64_t rotated = op.node().get_int("rotary_embedding_dim");
  int64_t heads = op.rank(0) == 4 ? x[1] : op.node().get_int("num_heads");
  if (op.rank(0) == 3 && heads <= 0) {
    if (rotated != 0 || pairs == 0) fail("attribute \"num_heads\" is missing");
    heads = std::max<int64_t>(x[2] / (2 * pairs), 1);
  }
  const int64_t size = op.rank(0) == 4 ? x[3] : head_size(op, 0, heads);
  if (rotated == 0) rotated = size;
  if (rotated < 2 || rotated > size || rotated % 2 != 0 || rotated / 2 > pairs) {
    fail("cannot rotate {} of a head's {} elements with {}", rotated, size,
         counted(pairs, "angle"));
  }
  if (op.rank(1) > 1 || op.count(1) != 1) op.expect_shape(1, {x[0], x[x.size() - 2]});
  op.set(int_attribute("num_heads", heads));
  op.set(int_attribute("rotary_embedding_dim", rotated));
  like_input(op);
}

// A single position is that of the first token.
bool microsoft_rotary_parts(Parts& parts) {
  const Shape x = parts.shape(parts.input(0));
  ValueId positions = parts.input(1);
  if (parts.shape(positions).size() < 2) {
    positions = parts.plus(parts.iota({1, x[x.size() - 2]}), positions);
  }
  const int64_t pairs = parts.node().get_int("rotary_embedding_dim") / 2;
  const ValueId cos = parts.slice(parts.input(2), 1, 0, pairs);
  const ValueId sin = parts.slice(parts.input(3), 1, 0, pairs);
  parts.finish(0,
               parts.emit("RotaryEmbedding", {parts.input(0), cos, sin, positions},
                          parts.attributes({"interleaved", "num_heads", "rotary_embedding_dim"})));
  return true;
}

}  // namespace

Rows microsoft_decoder_rows() {
  return {
      {"com.microsoft::GroupQueryAttention",
       "query:float key?:query value?:query past_key?:query past_value?:query seqlens_k:int32 "
       "$total_sequence_length:int32 cos_cache?:query sin_cache?:query position_ids?:int64 "
       "attention_bias?:query head_sink?:query k_scale?:float32 v_scale?:float32 "
       "q_norm_weight?:query k_norm_weight?:query query_seqlens?:int32 "
       "-> output present_key? present_value? output_qk?; all_parts",
       "num_heads:int! kv_num_heads:int! scale:float=0 softcap:float=0 causal:flag=1 "
       "local_window_size:int=-1 sliding_window_cache:flag=0 do_rotary:flag=0 "
       "rotary_interleaved:flag=0 smooth_softmax:int=-1 qk_output:int=0 qk_norm_epsilon:float=1e-6 "
       "q_norm_epsilon:float k_norm_epsilon:float kv_cache_bit_width:int "
       "k_quant_type:string=NONE|PER_TENSOR|PER_CHANNEL "
       "v_quant_type:string=NONE|PER_TENSOR|PER_CHANNEL",
       infer_grouped_attention, grouped_attention_parts},
      {"com.microsoft::RotaryEmbedding",
       "input:float position_ids:int64 cos_cache:input sin_cache:input -> output",
       "interleaved:flag=0 num_heads:int=0 rotary_embedding_dim:int=0 is_packed_batching:flag=0 "
       "scale:float=1",
       infer_microsoft_rotary, microsoft_rotary_parts},
  };
}

}  // namespace tenon::ops
