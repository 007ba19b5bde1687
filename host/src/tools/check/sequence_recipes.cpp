// Attention, recurrent layers and signals.
#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

constexpr Range kUnit = {-1, 1};
constexpr Range kSmallSteps = {-9, 9};
constexpr Range kSmallScale = {0.05, 0.1};

struct Heads {
  explicit Heads(Sketch& s)
      : batch(s.between(1, 2)),
        length(s.one_of<int64_t>({1, 2, 5, 17})),
        count(s.between(1, 3)),
        size(s.one_of<int64_t>({2, 4, 8, 18, 32})) {}

  Shape packed() const { return {batch, length, count * size}; }
  Shape apart() const { return {batch, count, length, size}; }

  int64_t batch;
  int64_t length;
  int64_t count;
  int64_t size;
};

void attention(Sketch& s) {
  Heads queries(s);
  Heads keys = queries;
  if (s.chance(0.5)) keys.length = s.between(1, 20);
  if (s.chance(0.2)) queries.count *= 2;
  const bool is_packed = s.chance(0.5);
  if (is_packed) {
    s.set("q_num_heads", queries.count);
    s.set("kv_num_heads", keys.count);
  }
  for (const char* side : {"left_window_size", "right_window_size"}) {
    if (s.chance(0.1)) s.set(side, s.between(0, 3));
  }
  Heads values = keys;
  if (s.chance(0.2)) values.size = s.between(1, 9);
  size_t next = 0;
  for (const Heads& heads : {queries, keys, values}) {
    s.input(next++, is_packed ? heads.packed() : heads.apart(), kUnit);
  }
  Heads past = keys;
  past.length = s.wants(4) && s.chance(0.5) ? s.between(1, 6) : 0;
  if (s.wants(3)) {
    const Shape mask = {s.chance(0.5) ? queries.batch : 1, 1, queries.length,
                        past.length + keys.length};
    s.input(3, mask, {}, s.chance(0.3) ? DType::Bool : s.dtype(0));
  }
  s.outputs(past.length == 0 ? 1 : 3);
  if (past.length == 0) return;
  s.input(4, past.apart(), kUnit);
  past.size = values.size;
  s.input(5, past.apart(), kUnit);
}

void rotary_embedding(Sketch& s) {
  const Heads heads(s);
  const bool is_packed = s.chance(0.3);
  if (is_packed) s.set("num_heads", heads.count);
  s.input(0, is_packed ? heads.packed() : heads.apart());
  int64_t pairs = heads.size / 2;
  if (s.chance(0.3)) s.set("rotary_embedding_dim", 2 * (pairs = s.between(1, pairs)));
  const bool has_positions = s.wants(3);
  const Shape cache = has_positions ? Shape{8, pairs} : Shape{heads.batch, heads.length, pairs};
  for (const size_t index : {1, 2}) s.input(index, cache, kUnit);
  if (has_positions) s.input(3, {heads.batch, heads.length}, {0, 7});
}

void fused_attention(Sketch& s) {
  const Heads heads(s);
  const int64_t width = heads.count * heads.size;
  s.set("num_heads", heads.count);
  s.input(0, heads.packed(), kUnit);
  if (s.is("Attention")) {
    s.input(1, {width, 3 * width}, {-0.3, 0.3});
    return s.optional(2, {3 * width}, kUnit);
  }
  for (const size_t index : {1, 2}) s.input(index, heads.packed(), kUnit);
}

void quantised_attention(Sketch& s) {
  const Heads heads(s);
  const int64_t width = heads.count * heads.size;
  s.set("num_heads", heads.count);
  s.input(0, heads.packed(), kSmallSteps);
  s.input(1, {width, 3 * width}, kSmallSteps);
  s.input(2, {3 * width}, kUnit);
  for (const size_t scale : {3, 4}) s.input(scale, {}, kSmallScale);
  for (const size_t zero_point : {6, 7}) s.optional(zero_point, {}, kSmallSteps);
}

void embed_layer_norm(Sketch& s) {
  const Heads heads(s);
  s.input(0, {heads.batch, heads.length}, {0, 9});
  s.input(2, {10, heads.size});
  s.input(3, {heads.length, heads.size});
  for (const size_t index : {5, 6}) s.input(index, {heads.size});
  if (!s.is("QEmbedLayerNormalization")) return;
  for (const size_t scale : {8, 9, 11, 12}) {
    s.input(scale, {}, kSmallScale);
    s.input(scale + 5, {}, kSmallSteps);
  }
}

void linear_attention(Sketch& s) {
  const Heads heads(s);
  s.set("q_num_heads", heads.count);
  s.set("kv_num_heads", heads.count);
  s.set(string_attribute("update_rule", "linear"));
  for (const size_t index : {0, 1, 2}) s.input(index, heads.packed(), kUnit);
  s.outputs(2);
}

void causal_convolution(Sketch& s) {
  const Shape x = s.input(0, s.shape(3, 3));
  const int64_t taps = s.between(2, 4);
  s.input(1, {x.at(1), 1, taps});
  s.optional(2, {x[1]});
  s.optional(3, {x[0], x[1], taps - 1});
  s.outputs(2);
}

void recurrent(Sketch& s) {
  const int64_t gates = s.is("RNN") ? 1 : (s.is("GRU") ? 3 : 4);
  const int64_t hidden = s.between(1, 9);
  const std::string direction =
      s.one_of<const char*>({"forward", "forward", "reverse", "bidirectional"});
  const int64_t ways = direction == "bidirectional" ? 2 : 1;
  s.set(string_attribute("direction", direction));
  s.set("hidden_size", hidden);
  const Shape x = s.input(0, s.shape(3, 3), kUnit);
  for (const size_t index : {1, 2}) {
    const int64_t width = index == 1 ? x.at(2) : hidden;
    if (!s.is("DynamicQuantizeLSTM")) {
      s.input(index, {ways, gates * hidden, width}, kUnit);
      continue;
    }
    s.input(index, {ways, width, gates * hidden}, kSmallSteps);
    s.input(6 + (2 * index), {ways}, kSmallScale);
    s.input(7 + (2 * index), {ways}, kSmallSteps);
  }
  s.optional(3, {ways, 2 * gates * hidden}, kUnit);
  const bool is_batch_first = !s.is("DynamicQuantizeLSTM") && s.chance(0.15);
  if (!s.is("DynamicQuantizeLSTM")) s.set("layout", is_batch_first ? 1 : 0);
  const int64_t batch = x[is_batch_first ? 0 : 1];
  if (s.chance(0.4)) s.optional(4, {batch}, {1, static_cast<double>(x[is_batch_first ? 1 : 0])});
  const Shape state = is_batch_first ? Shape{batch, ways, hidden} : Shape{ways, batch, hidden};
  s.optional(5, state, kUnit);
  if (gates != 4) return;
  s.optional(6, state, kUnit);
  if (s.chance(0.3)) s.optional(7, {ways, 3 * hidden}, kUnit);
}

void short_time_transform(Sketch& s) {
  const int64_t frame = s.between(2, 9);
  s.input(0, {s.between(1, 2), frame + s.between(0, 20), 1});
  s.literal(1, {}, {static_cast<double>(s.between(1, 4))});
  s.optional(2, {frame}, {0, 1});
  s.literal(3, {}, {static_cast<double>(frame)});
}

void mel_weights(Sketch& s) {
  const double settings[] = {static_cast<double>(s.between(2, 8)), 32, 8192, 0, 4096};
  for (size_t i = 0; i < std::size(settings); ++i) s.literal(i, {}, {settings[i]});
}

}  // namespace

std::vector<RecipeRow> sequence_recipes() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
      {"com.microsoft::Attention com.microsoft::MultiHeadAttention", fused_attention},
      {"com.microsoft::QAttention", quantised_attention},
      {"com.microsoft::EmbedLayerNormalization com.microsoft::QEmbedLayerNormalization",
       embed_layer_norm},
      {"LinearAttention com.microsoft::LinearAttention", linear_attention},
      {"CausalConvWithState com.microsoft::CausalConvWithState", causal_convolution},
      {"GRU LSTM RNN com.microsoft::DynamicQuantizeLSTM", recurrent},
      {"DFT", [](Sketch& s) { s.input(0, {s.between(1, 2), s.between(2, 17), s.between(1, 2)}); }},
      {"STFT", short_time_transform},
      {"BlackmanWindow HammingWindow HannWindow", [](Sketch& s) { s.input(0, {}, {2, 20}); }},
      {"MelWeightMatrix", mel_weights},
  };
}

}  // namespace tenon::check
