// The operators of decoders that mix attention with recurrent layers, such as Qwen3.5.
#include <algorithm>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// Unlike ONNX's operator of this name, it may have more heads of state than of queries or keys.
void infer_state_attention(Inference& op) {
  enum Input : size_t { kQueries, kKeys, kValues, kState, kDecays, kRates };
  if (op.node().get_int("state_window") != 0) {
    raise(ErrorCode::Unsupported, "attribute \"state_window\" is not 0");
  }
  for (const size_t input : {kQueries, kKeys, kValues, kDecays, kRates}) op.expect_rank(input, 3);
  const int64_t batch = op.shape(kQueries)[0];
  const int64_t steps = op.shape(kQueries)[1];
  const int64_t query_heads = op.positive("q_num_heads");
  const int64_t heads = op.positive("kv_num_heads");
  const int64_t key_size = head_size(op, kQueries, query_heads);
  const int64_t value_size = head_size(op, kValues, heads);
  const int64_t key_heads = key_size == 0 ? 0 : op.shape(kKeys)[2] / key_size;
  const int64_t most = std::max(query_heads, heads);
  if (most % query_heads != 0 || most % heads != 0 || key_heads == 0 || heads % key_heads != 0) {
    fail("{} heads of values cannot share {} of queries and {} of keys", heads, query_heads,
         key_heads);
  }
  const Shape state = {batch, heads, key_size, value_size};
  op.expect_shape(kKeys, {batch, steps, key_heads * key_size});
  op.expect_shape(kValues, {batch, steps, heads * value_size});
  op.expect_shape(kState, state);

  const std::string_view rule = op.node().get_string("update_rule");
  const auto check_gate = [&](size_t input, bool needed, int64_t other_width) {
    if (!needed) return op.omit(input);
    if (!op.has(input)) fail("update rule \"{}\" needs {}", rule, op.name(input));
    op.expect_shape(input, {batch, steps, op.shape(input)[2] == other_width ? other_width : heads});
  };
  check_gate(kRates, rule.ends_with("delta"), 1);
  check_gate(kDecays, rule.starts_with("gated"), checked_mul(heads, key_size));

  if (op.node().get_float("scale") == 0) {
    op.set(float_attribute("scale", default_attention_scale(key_size)));
  }
  op.output(0, {batch, steps, checked_mul(most, value_size)});
  op.output(1, state, op.dtype(op.has(kState) ? kState : kQueries));
}

void infer_state_gates(Inference& op) {
  op.expect_rank(0, 3);
  for (const size_t input : {1, 2}) op.expect_shape(input, {op.shape(0)[2]});
  op.expect_shape(3, op.shape(0));
  if (op.node().output(1) != kNone && !op.has(3)) fail("its second output needs {}", op.name(3));
  like_input(op);
  op.output(1, op.shape(0));
}

bool state_gates_parts(Parts& parts) {
  const ValueId shifted = parts.plus(parts.cast(parts.input(0), DType::Float32), parts.input(1));
  const ValueId decay = parts.emit("Mul", {parts.emit("Softplus", {shifted}), parts.input(2)});
  parts.finish(0, parts.cast(decay, parts.dtype(parts.input(0))));
  if (parts.wants(1)) parts.finish(1, parts.emit("Sigmoid", {parts.input(3)}));
  return true;
}

void infer_gated_norm(Inference& op) {
  op.expect_min_rank(0, 1);
  op.expect_rank(1, 1);
  op.expect_shape(2, op.shape(0));
  if (op.count(1) == 0 || op.shape(0).back() % op.count(1) != 0) {
    fail("rows of {} cannot be cut into groups of {}", op.shape(0).back(), op.count(1));
  }
  like_input(op);
}

bool gated_norm_parts(Parts& parts) {
  const Shape shape = parts.shape(parts.input(0));
  const int64_t size = parts.shape(parts.input(1))[0];
  const ValueId groups =
      parts.reshape(parts.widened(parts.input(0)), {product(shape) / size, size});
  const ValueId normal = parts.emit("RMSNormalization", {groups, parts.widened(parts.input(1))},
                                    parts.attributes({"epsilon"}));
  const bool is_sigmoid = parts.node().get_string("activation") == "sigmoid";
  const ValueId gate =
      parts.emit(is_sigmoid ? "Sigmoid" : "Swish", {parts.widened(parts.input(2))});
  const ValueId y = parts.emit("Mul", {parts.reshape(normal, shape), gate});
  parts.finish(0, parts.cast(y, parts.dtype(parts.input(0))));
  return true;
}

void infer_sectioned_rotary(Inference& op) {
  if (op.rank(0) != 3) op.expect_rank(0, 4);
  op.expect_rank(2, 2);
  op.expect_shape(3, op.shape(2));
  const Shape& x = op.shape(0);
  op.expect_shape(1, {3, x[0], x[x.size() - 2]});
  const int64_t layout = op.node().get_int("mrope_layout");
  if (layout != 0 && layout != 1) fail("attribute \"mrope_layout\" is {}; expected 0 or 1", layout);

  const Dims sections = op.node().get_ints("mrope_section");
  const auto is_in_cache = [&](int64_t count) { return count >= 0 && count <= op.shape(2)[1]; };
  if (sections.size() != 3 || !std::ranges::all_of(sections, is_in_cache)) {
    fail("attribute \"mrope_section\" is {}; expected 3 counts of angles", list_text(sections));
  }
  const int64_t pairs = sections[0] + sections[1] + sections[2];
  int64_t heads = op.rank(0) == 4 ? x[1] : op.node().get_int("num_heads");
  if (op.rank(0) == 3 && heads <= 0)
    heads = std::max<int64_t>(x[2] / std::max<int64_t>(2 * pairs, 1), 1);
  const int64_t size = op.rank(0) == 4 ? x[3] : head_size(op, 0, heads);
  const int64_t given = op.node().get_int("rotary_embedding_dim");
  const int64_t rotated = given == 0 ? size : given;
  if (pairs == 0 || rotated != 2 * pairs || rotated > size || !is_in_cache(pairs) ||
      op.count(2) == 0) {
    fail("cannot rotate {} of a head's {} elements with sections of {}", rotated, size,
         counted(pairs, "angle"));
  }
  op.set(int_attribute("num_heads", heads));
  op.set(int_attribute("rotary_embedding_dim", rotated));
  like_input(op);
}

// A token has a position in time, in height and in width. Each angle follows one of the three.
bool sectioned_rotary_parts(Parts& parts) {
  const Node& node = parts.node();
  const Dims sections = node.get_ints("mrope_section");
  const int64_t width = parts.shape(parts.input(2))[1];
  Ints chosen = counting(0, node.get_int("rotary_embedding_dim") / 2);
  for (int64_t& angle : chosen) {
    int64_t stream = angle < 3 * sections[angle % 3] ? angle % 3 : 0;
    if (node.get_int("mrope_layout") == 0) {
      stream = angle < sections[0] ? 0 : (angle < sections[0] + sections[1] ? 1 : 2);
    }
    angle += stream * width;
  }
  const ValueId positions = parts.transpose(parts.input(1), {1, 2, 0});
  const Shape tokens = parts.shape(positions);
  const auto angles = [&](size_t cache) {
    const ValueId all = parts.reshape(parts.emit("Gather", {parts.input(cache), positions}),
                                      {tokens[0], tokens[1], 3 * width});
    return parts.scaled(parts.emit("Gather", {all, parts.ints(chosen)}, {int_attribute("axis", 2)}),
                        node.get_float("scale"));
  };
  parts.finish(0,
               parts.emit("RotaryEmbedding", {parts.input(0), angles(2), angles(3)},
                          parts.attributes({"interleaved", "num_heads", "rotary_embedding_dim"})));
  return true;
}

}  // namespace

Rows microsoft_hybrid_rows() {
  return {
      // It has no parts, which would spell out each token of a prompt.
      {"com.microsoft::LinearAttention",
       "query:float key:query value:query past_state?:float decay?:query beta?:query "
       "-> output present_state?",
       "q_num_heads:int! kv_num_heads:int! update_rule:string=gated_delta|linear|gated|delta "
       "scale:float=0 chunk_size:int=64 state_window:int=0",
       infer_state_attention},
      {"com.microsoft::LinearAttentionGate",
       "a:float dt_bias:float32 decay_scale:float32 b?:a -> decay beta?", "", infer_state_gates,
       state_gates_parts},
      {"com.microsoft::GatedRMSNorm", "X:float scale:X gate:X -> Y",
       "epsilon:float=1e-5 activation:string=silu|swish|sigmoid", infer_gated_norm,
       gated_norm_parts},
      {"com.microsoft::MRotaryEmbedding",
       "input:float position_ids:int64 cos_cache:input sin_cache:input -> output",
       "mrope_section:ints! mrope_layout:int=0 interleaved:flag=0 num_heads:int=0 "
       "rotary_embedding_dim:int=0 is_packed_batching:flag=0 scale:float=1",
       infer_sectioned_rotary, sectioned_rotary_parts},
  };
}

}  // namespace tenon::ops
