// Layers that carry a state along a sequence.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// Exporters vary in how they capitalise these.
std::string activation_name(std::string_view given) {
  constexpr std::array<std::string_view, 11> kNames = {
      "Relu",       "Tanh",        "Sigmoid", "Affine",   "LeakyRelu", "ThresholdedRelu",
      "ScaledTanh", "HardSigmoid", "Elu",     "Softsign", "Softplus"};
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const std::string_view name : kNames) {
    if (std::ranges::equal(name, given, {}, lower, lower)) return std::string(name);
  }
  fail("there is no activation {}", in_quotes(given));
}

void resolve_activations(Inference& op, std::vector<std::string> names, int64_t directions) {
  if (directions == 2) {
    const std::vector<std::string> forward = names;
    names.insert(names.end(), forward.begin(), forward.end());
  }
  const Attribute* given = op.node().find("activations");
  if (given != nullptr && !given->strings.empty()) {
    // RNN's own default lists two, whatever the direction.
    const bool spare = names.size() == 1 && given->strings.size() == 2;
    if (given->strings.size() != names.size() && !spare) {
      fail("has {}; expected {}", counted(given->strings.size(), "activation"), names.size());
    }
    for (size_t i = 0; i < names.size(); ++i) names[i] = activation_name(given->strings[i]);
  }
  op.set({.name = "activations", .type = AttributeType::Strings, .strings = std::move(names)});
}

void infer_recurrent(Inference& op, int64_t gates, std::vector<std::string> activations,
                     WeightOrder order = WeightOrder::GatesFirst) {
  op.expect_rank(0, 3);
  op.expect_rank(2, 3);
  const bool batch_first = op.node().get_int("layout") != 0;
  const int64_t steps = op.shape(0)[batch_first ? 1 : 0];
  const int64_t batch = op.shape(0)[batch_first ? 0 : 1];
  const int64_t directions = op.node().get_string("direction") == "bidirectional" ? 2 : 1;
  const bool gates_first = order == WeightOrder::GatesFirst;
  op.set(int_attribute("hidden_size",
                       op.node().get_int("hidden_size", op.shape(2)[gates_first ? 2 : 1])));
  const int64_t hidden = op.positive("hidden_size");
  const int64_t rows = checked_mul(gates, hidden);
  const auto weights = [&](int64_t width) {
    return gates_first ? Shape{directions, rows, width} : Shape{directions, width, rows};
  };
  op.expect_shape(2, weights(hidden));
  op.expect_shape(1, weights(op.shape(0)[2]));
  op.expect_shape(3, {directions, 2 * rows});
  op.expect_shape(4, {batch});
  const Shape state =
      batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  op.expect_shape(5, state);
  op.expect_shape(6, state);
  op.expect_shape(7, {directions, 3 * hidden});
  if (const float clip = op.node().get_float("clip", 1); std::isnan(clip) || clip <= 0) {
    fail("attribute \"clip\" is {}; expected a positive number", clip);
  }
  resolve_activations(op, std::move(activations), directions);
  op.output(0, batch_first ? Shape{batch, steps, directions, hidden}
                           : Shape{steps, directions, batch, hidden});
  op.output(1, state);
  op.output(2, state);
}

void infer_rnn(Inference& op) { infer_recurrent(op, 1, {"Tanh"}); }

void infer_gru(Inference& op) { infer_recurrent(op, 3, {"Sigmoid", "Tanh"}); }

void infer_causal_conv(Inference& op) {
  op.expect_rank(0, 3);
  op.expect_rank(1, 3);
  const Shape& x = op.shape(0);
  const int64_t taps = std::max<int64_t>(op.shape(1)[2], 1);
  const Shape state = {x[0], x[1], taps - 1};
  op.expect_shape(1, {x[1], 1, taps});
  op.expect_shape(2, {x[1]});
  op.expect_shape(3, state);
  like_input(op);
  op.output(1, state);
}

void infer_microsoft_causal_conv(Inference& op) {
  if (op.node().get_int("ndim") != 1 || op.node().get_int("state_window") != 0) {
    raise(ErrorCode::Unsupported, R"(attribute "ndim" is not 1, or "state_window" is not 0)");
  }
  infer_causal_conv(op);
}

bool causal_conv_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const Shape shape = parts.shape(x);
  const int64_t carried = parts.shape(parts.input(1))[2] - 1;
  const ValueId past = parts.has(3)
                           ? parts.input(3)
                           : parts.filled(parts.dtype(x), {shape[0], shape[1], carried}, 0);
  const ValueId whole = parts.concat({past, x}, 2);
  ValueId y = x;
  if (product(shape) != 0) {
    y = parts.emit("Conv", {whole, parts.input(1), parts.input(2)},
                   {int_attribute("group", shape[1])});
    if (parts.node().get_string("activation") != "none") y = parts.emit("Swish", {y});
  }
  parts.finish(0, y);
  if (parts.wants(1)) parts.finish(1, parts.slice(whole, 2, shape[2], shape[2] + carried));
  return true;
}

enum LinearAttentionInput : size_t { kPastState = 3, kDecay, kBeta };

void infer_linear_attention(Inference& op) {
  for (const size_t input : {0, 1, 2, 4, 5}) op.expect_rank(input, 3);
  const int64_t batch = op.shape(0)[0];
  const int64_t steps = op.shape(0)[1];
  const int64_t query_heads = op.positive("q_num_heads");
  const int64_t heads = op.positive("kv_num_heads");
  if (query_heads % heads != 0) fail("{} query heads cannot share {} others", query_heads, heads);
  const int64_t key_size = head_size(op, 0, query_heads);
  const int64_t value_size = head_size(op, 2, heads);
  const Shape state = {batch, heads, key_size, value_size};
  op.expect_shape(1, {batch, steps, heads * key_size});
  op.expect_shape(2, {batch, steps, heads * value_size});
  op.expect_shape(kPastState, state);

  const std::string_view rule = op.node().get_string("update_rule");
  const auto check_gate = [&](size_t input, bool needed, int64_t fine, int64_t coarse) {
    if (op.has(input) != needed) {
      fail("update rule \"{}\" {} {}", rule, needed ? "needs" : "does not take", op.name(input));
    }
    if (needed)
      op.expect_shape(input, {batch, steps, op.shape(input)[2] == coarse ? coarse : fine});
  };
  check_gate(kDecay, rule.starts_with("gated"), heads * key_size, heads);
  check_gate(kBeta, rule.ends_with("delta"), heads, 1);

  if (op.node().get_float("scale") == 0) {
    op.set(float_attribute("scale", default_attention_scale(key_size)));
  }
  op.output(0, {batch, steps, checked_mul(query_heads, value_size)});
  op.output(1, state, op.dtype(op.has(kPastState) ? size_t{kPastState} : 0));
}

// The recurrence is written out step by step, so the number of parts grows with the sequence.
bool linear_attention_parts(Parts& parts) {
  constexpr int64_t kMaxSteps = 4096;
  const Shape query_shape = parts.shape(parts.input(0));
  const int64_t batch = query_shape[0];
  const int64_t steps = query_shape[1];
  if (steps > kMaxSteps) return false;
  const int64_t heads = parts.node().get_int("kv_num_heads");
  const int64_t group = parts.node().get_int("q_num_heads") / heads;
  const int64_t key_size = query_shape[2] / heads / group;
  const int64_t value_size = parts.shape(parts.input(2))[2] / heads;

  // Time goes first, so that a Gather gives one step's matrix for each batch and head.
  const auto by_step = [&](size_t input, int64_t count, int64_t rows, int64_t columns) {
    const ValueId wide = parts.widened(parts.input(input));
    return parts.transpose(parts.reshape(wide, {batch, steps, count, rows, columns}),
                           {1, 0, 2, 3, 4});
  };
  const auto width = [&](size_t input) { return parts.shape(parts.input(input))[2]; };
  const ValueId queries = by_step(0, heads, group, key_size);
  const ValueId keys = by_step(1, heads, key_size, 1);
  const ValueId values = by_step(2, heads, 1, value_size);
  const ValueId decays = parts.has(kDecay)
                             ? parts.emit("Exp", {by_step(kDecay, heads, width(kDecay) / heads, 1)})
                             : kNone;
  const ValueId rates = parts.has(kBeta) ? by_step(kBeta, width(kBeta), 1, 1) : kNone;
  const DType type = parts.dtype(queries);
  ValueId state = parts.has(kPastState)
                      ? parts.cast(parts.input(kPastState), type)
                      : parts.filled(type, {batch, heads, key_size, value_size}, 0);

  std::vector<ValueId> outputs;
  const int64_t output_width = heads * group * value_size;
  for (int64_t step = 0; step < steps; ++step) {
    const ValueId index = parts.scalar(DType::Int64, static_cast<double>(step));
    const auto now = [&](ValueId sequence) { return parts.emit("Gather", {sequence, index}); };
    const ValueId key = now(keys);
    ValueId value = now(values);
    if (decays != kNone) state = parts.emit("Mul", {state, now(decays)});
    if (rates != kNone) {
      const ValueId recalled =
          parts.emit("MatMul", {parts.reshape(key, {batch, heads, 1, key_size}), state});
      value = parts.emit("Mul", {parts.emit("Sub", {value, recalled}), now(rates)});
    }
    state = parts.plus(state, parts.emit("Mul", {key, value}));
    outputs.push_back(
        parts.reshape(parts.emit("MatMul", {now(queries), state}), {batch, 1, output_width}));
  }
  if (steps == 0) outputs.push_back(parts.filled(type, {batch, 0, output_width}, 0));
  const ValueId y =
      parts.scaled(parts.concat(std::move(outputs), 1), parts.node().get_float("scale"));
  parts.finish(0, parts.cast(y, parts.dtype(parts.input(0))));
  if (parts.wants(1)) parts.finish(1, parts.cast(state, parts.dtype(parts.node().outputs[1])));
  return true;
}

}  // namespace

void infer_lstm(Inference& op, WeightOrder order) {
  infer_recurrent(op, 4, {"Sigmoid", "Tanh", "Tanh"}, order);
}

Rows recurrent_rows() {
  const std::string common = std::string(kRecurrentAttributes) + "layout:flag=0 ";
  constexpr std::string_view kOneState =
      "X:float W:X R:X B?:X sequence_lens?:int32 initial_h?:X -> Y? Y_h?";
  return {
      {"RNN", kOneState, common, infer_rnn},
      {"GRU", kOneState, common + "linear_before_reset:flag=0", infer_gru},
      {"LSTM",
       "X:float W:X R:X B?:X sequence_lens?:int32 initial_h?:X initial_c?:X P?:X -> Y? Y_h? Y_c?",
       common + "input_forget:flag=0",
       [](Inference& op) { infer_lstm(op, WeightOrder::GatesFirst); }},
      {"CausalConvWithState",
       "input:float weight:input bias?:input past_state?:input -> output present_state?",
       "activation:string=none|silu|swish", infer_causal_conv, causal_conv_parts},
      {"com.microsoft::CausalConvWithState",
       "input:float weight:input bias?:input past_state?:input -> output present_state?",
       "activation:string=none|silu|swish ndim:int=1 state_window:int=0",
       infer_microsoft_causal_conv, causal_conv_parts},
      {"LinearAttention",
       "query:float key:query value:query past_state?:float decay?:query beta?:query "
       "-> output present_state?",
       "q_num_heads:int! kv_num_heads:int! update_rule:string=gated_delta|linear|gated|delta "
       "scale:float=0 chunk_size:int=64",
       infer_linear_attention, linear_attention_parts},
  };
}

}  // namespace tenon::ops
