// Scaled dot-product attention and rotary position embeddings.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tenon/kit/attention_mask.hpp>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

enum AttentionInput : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// An input as [batch, heads, length, size], whichever way it is packed.
Shape shape_by_head(Inference& op, size_t input, const char* heads_attribute) {
  const Shape& shape = op.shape(input);
  if (shape.size() == 4) return shape;
  const int64_t heads = op.positive(heads_attribute);
  return {shape[0], heads, shape[1], head_size(op, input, heads)};
}

void check_attention_attributes(const Inference& op) {
  const Node& node = op.node();
  if (const int64_t mode = node.get_int("qk_matmul_output_mode"); mode < 0 || mode > 3) {
    fail("attribute \"qk_matmul_output_mode\" is {}; expected 0 to 3", mode);
  }
  for (const std::string_view window : {"left_window_size", "right_window_size"}) {
    if (node.get_int(window) < -1) fail("attribute \"{}\" is below -1", window);
  }
  if (node.find("softmax_precision") != nullptr &&
      !is_float(op.type_attribute("softmax_precision"))) {
    fail("attribute \"softmax_precision\" must name a float type");
  }
}

void infer_attention(Inference& op) {
  check_attention_attributes(op);
  const bool packed = op.rank(kQuery) == 3;
  for (const size_t input : {kQuery, kKey, kValue}) op.expect_rank(input, packed ? 3 : 4);
  const Shape q = shape_by_head(op, kQuery, "q_num_heads");
  const Shape k = shape_by_head(op, kKey, "kv_num_heads");
  const Shape v = shape_by_head(op, kValue, "kv_num_heads");
  if (k[0] != q[0] || k[3] != q[3] || k[1] == 0 || q[1] % k[1] != 0 || q[1] == 0 ||
      !std::equal(k.begin(), k.begin() + 3, v.begin())) {
    fail("as [batch, heads, length, size], Q {}, K {} and V {} do not suit each other",
         shape_text(q), shape_text(k), shape_text(v));
  }
  if (op.has(kPastKey) != op.has(kPastValue)) fail("past_key and past_value go together");
  if (op.has(kPastKey) && op.has(kValidKeys)) fail("nonpad_kv_seqlen cannot go with past_key");
  op.expect_rank(kPastKey, 4);
  const int64_t past = op.has(kPastKey) ? op.shape(kPastKey)[2] : 0;
  op.expect_shape(kPastKey, {k[0], k[1], past, k[3]});
  op.expect_shape(kPastValue, {v[0], v[1], past, v[3]});
  op.expect_shape(kValidKeys, {q[0]});
  const int64_t keys = past + k[2];
  if (op.has(kMask)) {
    const int64_t masked = op.rank(kMask) == 0 ? keys : std::min(keys, op.shape(kMask).back());
    op.expect_broadcast(kMask, {q[0], q[1], q[2], masked});
  }
  op.set(int_attribute("q_num_heads", q[1]));
  op.set(int_attribute("kv_num_heads", k[1]));
  if (op.node().find("scale") == nullptr) {
    op.set(float_attribute("scale", default_attention_scale(q[3])));
  }
  op.output(0, packed ? Shape{q[0], q[2], checked_mul(q[1], v[3])} : Shape{q[0], q[1], q[2], v[3]});
  op.output(1, {k[0], k[1], keys, k[3]});
  op.output(2, {v[0], v[1], keys, v[3]}, op.dtype(kValue));
  op.output(3, {q[0], q[1], q[2], keys});
}

// Which keys each query may see by its position alone; kNone if it may see all.
ValueId visible_keys(Parts& parts, const Shape& scores) {
  const Node& node = parts.node();
  const int64_t queries = scores[2];
  const int64_t keys = scores[3];
  const int64_t left = node.get_int("left_window_size");
  const int64_t right = node.get_int("is_causal") != 0 ? 0 : node.get_int("right_window_size");
  if (left < 0 && right < 0 && !parts.has(kValidKeys)) return kNone;

  ValueId visible = kNone;
  const auto also = [&](ValueId condition) {
    visible = visible == kNone ? condition : parts.emit("And", {visible, condition});
  };
  const ValueId key = parts.iota({keys});
  ValueId offset = parts.dims({parts.has(kPastKey) ? parts.shape(parts.input(kPastKey))[2] : 0});
  if (parts.has(kValidKeys)) {
    const ValueId valid = parts.reshape(parts.input(kValidKeys), {scores[0], 1, 1, 1});
    also(parts.emit("Less", {key, valid}));
    offset = parts.emit("Sub", {valid, parts.dims({queries})});
  }
  if (left < 0 && right < 0) return visible;
  const ValueId ahead = parts.emit("Sub", {key, parts.plus(parts.iota({queries, 1}), offset)});
  if (right >= 0) also(parts.emit("LessOrEqual", {ahead, parts.ints({right})}));
  if (left >= 0) also(parts.emit("GreaterOrEqual", {ahead, parts.ints({-left})}));
  return visible;
}

// All that is added to the scores; kNone if nothing is.
ValueId attention_bias(Parts& parts, const Shape& scores, DType type) {
  const auto additive = [&](ValueId mask) {
    if (parts.dtype(mask) != DType::Bool) return parts.cast(mask, type);
    return parts.emit("Where", {mask, parts.scalar(type, 0), parts.scalar(type, kMasked)});
  };
  ValueId bias = kNone;
  if (parts.has(kMask)) {
    bias = additive(parts.input(kMask));
    const Shape shape = parts.shape(bias);
    if (shape.empty()) bias = parts.reshape(bias, {1});
    // A last dimension of 1 broadcasts; any other that is short is filled up as masked.
    if (!shape.empty() && shape.back() != 1 && shape.back() < scores[3]) {
      Ints pads(2 * shape.size());
      pads.back() = scores[3] - shape.back();
      bias = parts.emit("Pad", {bias, parts.dims(pads), parts.scalar(type, kMasked)});
    }
  }
  const ValueId visible = visible_keys(parts, scores);
  return visible == kNone ? bias : parts.plus(additive(visible), bias);
}

// Multiplies each head of `a` by the head of `b` that its group shares, without copying `b`.
ValueId grouped_product(Parts& parts, ValueId a, ValueId b) {
  const Shape left = parts.shape(a);
  const Shape right = parts.shape(b);
  const ValueId stacked =
      parts.reshape(a, {left[0], right[1], left[1] / right[1] * left[2], left[3]});
  return parts.reshape(parts.emit("MatMul", {stacked, b}), {left[0], left[1], left[2], right[3]});
}

ValueId attention_scores(Parts& parts, ValueId q, ValueId k) {
  const double scale = parts.node().get_float("scale");
  // 16-bit products overflow unless both sides are scaled first.
  const double key_scale = dtype_bits(parts.dtype(q)) == 16 && scale > 0 ? std::sqrt(scale) : 1;
  const ValueId queries = parts.scaled(q, scale / key_scale);
  return grouped_product(parts, queries, parts.transpose(parts.scaled(k, key_scale), {0, 1, 3, 2}));
}

// A query that may see no key gives zeros, where softmax gives NaN.
ValueId zero_blind_rows(Parts& parts, ValueId rows, ValueId bias) {
  const Node& node = parts.node();
  if (!parts.has(kMask) && !parts.has(kValidKeys) && node.get_int("left_window_size") < 0) {
    return rows;
  }
  const ValueId blind = parts.with_number("Equal", parts.reduce("ReduceMax", bias, {-1}), kMasked);
  if (const ConstantPtr known = parts.constant(blind)) {
    const auto flags = known->elements<uint8_t>();
    if (std::ranges::count(flags, 0) == std::ssize(flags)) return rows;
  }
  return parts.emit("Where", {blind, parts.scalar_like(rows, 0), rows});
}

bool attention_parts(Parts& parts) {
  const Node& node = parts.node();
  const bool packed = parts.shape(parts.input(kQuery)).size() == 3;
  const auto by_head = [&](size_t input, std::string_view heads, ValueId past) {
    ValueId value = parts.input(input);
    if (packed) value = parts.split_heads(value, node.get_int(heads));
    return past == kNone ? value : parts.concat({past, value}, 2);
  };
  const ValueId q = by_head(kQuery, "q_num_heads", kNone);
  const ValueId k = by_head(kKey, "kv_num_heads", parts.input(kPastKey));
  const ValueId v = by_head(kValue, "kv_num_heads", parts.input(kPastValue));
  const DType type = parts.dtype(q);

  const ValueId raw = attention_scores(parts, q, k);
  ValueId capped = raw;
  if (const float cap = node.get_float("softcap"); cap > 0) {
    capped = parts.scaled(parts.emit("Tanh", {parts.with_number("Div", raw, cap)}), cap);
  }
  const ValueId bias = attention_bias(parts, parts.shape(raw), type);
  ValueId biased = parts.plus(capped, bias);
  if (bias != kNone && node.get_int("mask_hides") != 0) {
    const double limit = kit::hiding_limit(static_cast<plugin::DType>(type));
    biased = parts.emit("Where", {parts.with_number("LessOrEqual", bias, limit), bias, biased});
  }
  const auto precision =
      static_cast<DType>(node.get_int("softmax_precision", static_cast<int64_t>(type)));
  ValueId weights = parts.cast(parts.emit("Softmax", {parts.cast(biased, precision)}), type);
  if (node.get_int("nan_guard") != 0) {
    weights = parts.emit("Where", {parts.emit("IsNaN", {weights}), parts.scalar(type, 0), weights});
  }
  const ValueId y =
      zero_blind_rows(parts, grouped_product(parts, weights, parts.cast(v, type)), bias);

  parts.finish(0, packed ? parts.merge_heads(y) : y);
  if (parts.wants(3)) {
    const int64_t mode = node.get_int("qk_matmul_output_mode");
    parts.finish(3, mode == 3 ? zero_blind_rows(parts, weights, bias)
                              : std::array{raw, capped, biased}[mode]);
  }
  parts.finish(1, k);
  parts.finish(2, v);
  return true;
}

void infer_rotary_embedding(Inference& op) {
  if (op.rank(0) != 3) op.expect_rank(0, 4);
  const Shape x = shape_by_head(op, 0, "num_heads");
  int64_t rotated = op.node().get_int("rotary_embedding_dim");
  if (rotated == 0) rotated = x[3];
  if (rotated < 0 || rotated > x[3] || rotated % 2 != 0) {
    fail("cannot rotate {} of a head's {} elements in pairs", rotated, x[3]);
  }
  op.expect_rank(1, op.has(3) ? 2 : 3);
  Shape cache = op.shape(1);
  cache.back() = rotated / 2;
  op.expect_shape(1, cache);
  op.expect_shape(2, cache);
  if (!op.has(3)) op.expect_broadcast(1, {x[0], x[2], rotated / 2});
  op.expect_rank(3, 2);
  op.expect_broadcast(3, {x[0], x[2]});
  op.set(int_attribute("rotary_embedding_dim", rotated));
  op.set(int_attribute("num_heads", x[1]));
  like_input(op);
}

bool rotary_embedding_parts(Parts& parts) {
  const Node& node = parts.node();
  const Shape shape = parts.shape(parts.input(0));
  const bool packed = shape.size() == 3;
  const int64_t heads = node.get_int("num_heads");
  const int64_t half = node.get_int("rotary_embedding_dim") / 2;
  const Shape split = packed ? Shape{shape[0], shape[1], heads, shape[2] / heads} : shape;
  const ValueId x = parts.reshape(parts.input(0), split);

  // The two elements of a pair lie along an axis of their own, before or after that of the pairs.
  const int64_t pair_axis = node.get_int("interleaved") != 0 ? 4 : 3;
  const auto paired = [&](Shape dims, int64_t members) {
    dims[3] = half;
    dims.insert(dims.begin() + pair_axis, members);
    return dims;
  };
  const auto angles = [&](size_t input) {
    ValueId cache = parts.input(input);
    if (parts.has(3)) cache = parts.emit("Gather", {cache, parts.input(3)});
    Shape dims = parts.shape(cache);
    dims.insert(dims.begin() + (packed ? 2 : 1), 1);
    return parts.reshape(cache, paired(dims, 1));
  };
  const ValueId cos = angles(1);
  const ValueId sin = angles(2);
  const ValueId front = parts.slice(x, 3, 0, 2 * half);
  const ValueId pairs = parts.reshape(front, paired(split, 2));
  const ValueId a = parts.slice(pairs, pair_axis, 0, 1);
  const ValueId b = parts.slice(pairs, pair_axis, 1, 2);
  const ValueId real =
      parts.emit("Sub", {parts.emit("Mul", {a, cos}), parts.emit("Mul", {b, sin})});
  const ValueId imaginary =
      parts.emit("Add", {parts.emit("Mul", {a, sin}), parts.emit("Mul", {b, cos})});
  ValueId y = parts.reshape(parts.concat({real, imaginary}, pair_axis), parts.shape(front));
  if (2 * half < split[3]) y = parts.concat({y, parts.slice(x, 3, 2 * half, split[3])}, 3);
  parts.finish(0, parts.reshape(y, shape));
  return true;
}

}  // namespace

int64_t head_size(const Inference& op, size_t input, int64_t heads) {
  const int64_t width = op.shape(input).back();
  if (width % heads != 0) {
    fail("{} has shape {}, which does not divide into {}", op.name(input),
         shape_text(op.shape(input)), counted(heads, "head"));
  }
  return width / heads;
}

float default_attention_scale(int64_t size) {
  return size == 0 ? 1 : static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
}

Rows attention_rows() {
  return {
      {"Attention",
       "Q:float K:Q V:float attn_mask?:number|bool past_key?:Q past_value?:V "
       "nonpad_kv_seqlen?:int64 -> Y present_key? present_value? qk_matmul_output?",
       "is_causal:flag=0 scale:float q_num_heads:int kv_num_heads:int softcap:float=0 "
       "softmax_precision:int qk_matmul_output_mode:int=0 left_window_size:int=-1 "
       "right_window_size:int=-1 mask_hides:flag nan_guard:flag",
       infer_attention, attention_parts},
      {"RotaryEmbedding", "X:float cos_cache:X sin_cache:X position_ids?:int64 -> Y",
       "interleaved:flag=0 num_heads:int rotary_embedding_dim:int=0", infer_rotary_embedding,
       rotary_embedding_parts},
  };
}

}  // namespace tenon::ops
