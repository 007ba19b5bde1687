// Attention, and GroupQueryAttention with its cache.
#include <algorithm>
#include <cmath>
#include <tenon/kit/attention_mask.hpp>
#include <tenon/kit/grouped_attention.hpp>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

/// One launch of attention.comp. The first four are [batch, heads, tokens, size].
struct Attention {
  View q = {};
  View k = {};
  View v = {};
  View y = {};
  /// Broadcasts to [batch, heads, queries, keys], or has more of either.
  View mask = {};
  View lasts = {};
  View sinks = {};
  int flags = 0;
  DType dtype = DType::Float32;
  int64_t past = 0;
  int64_t window = 0;
};

/// [batch, tokens, heads * size] as [batch, heads, tokens, size], unless it is that already.
View by_heads(Lowering& lowering, const View& x, int64_t heads) {
  if (x.rank() == 4) return x;
  return lowering.reshape(x, {x.dims[0], x.dims[1], heads, x.dims[2] / heads})
      .permuted({0, 2, 1, 3});
}

void choose_attention_tile(Step& step, int64_t rows, const Limits& limits) {
  constexpr int kMostSums = 16;
  const bool is_one_token = rows <= 8;
  const int threads_x = limits.software ? 8 : is_one_token ? 64 : 16;
  const int threads_y = is_one_token ? 1 : limits.software ? 2 : 8;
  const int quads = divide_up(step.parameters.columns, 4 * threads_x);
  require(quads <= 4 * kMostSums, "its heads are too large");
  const int wanted = rows == 1 ? 1 : limits.software && !is_one_token ? 8 : 4;
  const int each = std::clamp(kMostSums / quads, 1, wanted);
  set_threads(step, threads_x, threads_y);
  step.variant.own = {each, quads, 0, 0};
  step.groups = divide_up<int64_t>(rows, each * threads_y);
  const int64_t turns = divide_up(step.parameters.depth, 4) + (2 * threads_x) + 4;
  step.loop_steps = (divide_up(step.parameters.sizes[0], 4 * threads_x) + each) * turns;
}

void emit_attention(Lowering& lowering, const Node& node, const Attention& attention) {
  const int64_t batch = attention.q.dims[0];
  const int64_t kv_heads = attention.k.dims[1];
  const int64_t sharing = attention.q.dims[1] / kv_heads;
  const int64_t queries = attention.q.dims[2];
  const int64_t keys = attention.k.dims[2];
  const auto grouped = [&](const View& x) {
    const Dims dims = {batch, kv_heads, sharing, x.dims[2], x.dims[3]};
    return x.reshaped({batch, kv_heads, x.dims[1] / kv_heads, x.dims[2], x.dims[3]})
        ->broadcast_to(dims);
  };
  Step step = make_exact_step(
      Kernel::Attention,
      {grouped(attention.q), grouped(attention.k), grouped(attention.v), grouped(attention.y)}, 3);
  Parameters& p = step.parameters;
  p.rows = queries;
  p.depth = attention.q.dims[3];
  p.sizes = {static_cast<int32_t>(keys), static_cast<int32_t>(attention.past),
             static_cast<int32_t>(std::min(attention.window, keys)), 0};
  p.scale = node.get_float("scale", 1 / std::sqrt(static_cast<float>(p.depth)));
  p.alpha = node.get_float("softcap");
  step.variant.operation = attention.flags | (p.alpha > 0 ? kSoftCapped : 0) |
                           (attention.lasts ? kHasLengths : 0) | (attention.sinks ? kHasSinks : 0);
  if (attention.mask) {
    const View mask = attention.mask.broadcast_to({batch, attention.q.dims[1], queries, keys});
    attach(step, kOperandD, mask);
    step.variant.operation |= kMasked;
    p.own_offset = mask.place.offset;
    std::copy(mask.strides.begin(), mask.strides.end(), p.own_steps.begin());
    // Under precision=fp16, the lowest masks have become the lowest float16.
    p.beta = kit::hiding_limit(lowering.limits().fp16 ? DType::Float16 : attention.dtype);
  }
  attach(step, kOperandE, attention.lasts);
  attach(step, kOperandF, attention.sinks);
  choose_attention_tile(step, sharing * queries, lowering.limits());
  step.groups *= batch * kv_heads;
  step.work += 2 * keys * (attention.q.size() + attention.y.size());
  lowering.emit(std::move(step));
}

/// The past and then the new rows. Defines `present` as them, unless it is omitted.
View with_past(Lowering& lowering, Value past, const View& added, Value present) {
  View joined = added;
  if (past && past.size() > 0) {
    Target target = {added.dims, present ? lowering.target(present).format : format_of(added)};
    target.dims[2] += past.dim(2);
    joined = lowering.temporary(target);
    lowering.elementwise(kCopy, {lowering.view(past)}, joined.sliced(2, 0, past.dim(2)));
    lowering.elementwise(kCopy, {added}, joined.sliced(2, past.dim(2), added.dims[2]));
  }
  if (present) lowering.define(present, joined);
  return joined;
}

class GroupedAttention : kit::GqaInput {
 public:
  GroupedAttention(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        node_(node),
        tokens_(node.output().dim(1)),
        past_(node.input(kPastKey) ? node.input(kPastKey).dim(2) : 0),
        capacity_(std::max(past_, integers_of(node.input(kTotalLength)).at(0))),
        longest_(node.input(kBias) ? std::min(node.input(kBias).dim(3), capacity_) : capacity_),
        lasts_(compact_input(kLasts)) {}

  void lower() {
    const int64_t heads = node_.get_int("num_heads");
    const int64_t shared = node_.get_int("kv_num_heads");
    View q = lowering_.view(node_.input(kQuery));
    View k;
    View v;
    if (node_.input(kKey)) {
      q = by_heads(lowering_, q, heads);
      k = by_heads(lowering_, lowering_.view(node_.input(kKey)), shared);
      v = by_heads(lowering_, lowering_.view(node_.input(kValue)), shared);
      require(k.dims[2] == tokens_, "it has another number of keys than of queries");
    } else {
      const View all = by_heads(lowering_, q, heads + (2 * shared));
      q = all.sliced(1, 0, heads);
      k = all.sliced(1, heads, shared);
      v = all.sliced(1, heads + shared, shared);
    }
    const bool rotates = node_.get_int("do_rotary") != 0;
    Attention attention;
    attention.q = normalised(q, kQueryNorm, "q_norm_epsilon");
    if (rotates) {
      const View rotated = lowering_.temporary({q.dims, lowering_.inner_format()});
      move_rows(kRotateRows, attention.q, rotated, true);
      attention.q = rotated;
    }
    attention.k = extended(kPastKey, normalised(k, kKeyNorm, "k_norm_epsilon"), 1, rotates);
    attention.v = extended(kPastValue, v, 2, false);
    const View result = lowering_.temporary(lowering_.target(node_.output()));
    attention.y = by_heads(lowering_, result, heads);
    attention.lasts = lasts_;
    attention.sinks = compact_input(kSinks);
    if (!attention.sinks && node_.get_int("smooth_softmax") == 1) {
      attention.sinks = lowering_.table(std::vector<float>(heads), {heads});
    }
    attention.flags = node_.get_int("causal", 1) != 0 ? kCausal : 0;
    attention.window = std::max<int64_t>(node_.get_int("local_window_size"), 0);
    if (const Value bias = node_.input(kBias)) {
      attention.mask = lowering_.view(bias);
      attention.k = attention.k.sliced(2, 0, longest_);
    }
    emit_attention(lowering_, node_, attention);
    lowering_.define(node_.output(), result);
  }

 private:
  View compact_input(size_t input) const {
    return node_.input(input) ? lowering_.compact(lowering_.view(node_.input(input))) : View();
  }

  View normalised(const View& x, size_t weights, const char* own_epsilon) const {
    if (!node_.input(weights)) return x;
    View result = lowering_.temporary({x.dims, lowering_.inner_format()});
    emit_normalise(lowering_, kRmsNorm,
                   {x, compact_input(weights).broadcast_to(x.dims), {}, result},
                   node_.get_float(own_epsilon, node_.get_float("qk_norm_epsilon")));
    return result;
  }

  View extended(size_t past, const View& added, size_t output, bool rotates) const {
    const Value present = node_.output(output);
    View cache = lowering_.temporary(
        present
            ? lowering_.target(present)
            : Target{{added.dims[0], added.dims[1], capacity_, added.dims[3]}, format_of(added)});
    move_rows(kKeepRows, past_ > 0 ? lowering_.view(node_.input(past)) : View(), cache, false);
    move_rows(kAppendRows, added, cache, rotates);
    if (present) lowering_.define(present, cache);
    return cache;
  }

  void move_rows(int operation, const View& from, const View& to, bool rotates) const {
    Step step = make_exact_step(Kernel::Cache, {from, {}, {}, to}, 2);
    Parameters& p = step.parameters;
    step.variant.operation = operation;
    step.keeps_cache = operation == kKeepRows;
    p.rows = operation == kKeepRows ? capacity_ : tokens_;
    p.sizes = {static_cast<int32_t>(tokens_), static_cast<int32_t>(past_),
               static_cast<int32_t>(longest_), 0};
    attach(step, kOperandE, lasts_);
    if (rotates) {
      const View cosines = compact_input(kCosines);
      attach(step, kOperandB, cosines);
      attach(step, kOperandC, compact_input(kSines));
      attach(step, kOperandF, compact_input(kPositions));
      step.variant.access[kOperandB] = step.variant.access[kOperandC] = kGather;
      step.variant.own[0] = static_cast<int32_t>(node_.get_int("rotary_interleaved"));
      p.depth = cosines.dims.back();
      p.sizes[3] = cosines.size() / p.depth;
      p.own_offset = node_.input(kPositions) ? node_.input(kPositions).dim(1) : 0;
    }
    const int64_t quads = to.dims[0] * to.dims[1] * p.rows * divide_up(p.columns, 4);
    deal_to_threads(step, quads, lowering_.limits());
    step.work = 4 * kElementWork * quads;
    lowering_.watch(step);
    lowering_.emit(std::move(step));
  }

  Lowering& lowering_;
  Node node_;
  int64_t tokens_;
  /// The rows of the past, and of the cache afterwards.
  int64_t past_;
  int64_t capacity_;
  /// The most tokens that a sequence may have.
  int64_t longest_;
  View lasts_;
};

}  // namespace

void lower_attention(Lowering& lowering, const Node& node) {
  require(!node.input(6), "it has padded key lengths");
  require(!node.output(3), "it outputs its scores");
  require(node.get_int("left_window_size", -1) < 0 && node.get_int("right_window_size", -1) < 0,
          "it has a sliding window");
  require(node.get_int("softmax_precision", TENON_FLOAT32) == TENON_FLOAT32,
          "its softmax is not in float32");
  require(node.get_float("softcap") >= 0, "its soft cap is negative");
  const bool is_split = node.input(0).rank() == 4;
  const int64_t heads = is_split ? node.input(0).dim(1) : node.get_int("q_num_heads");
  const int64_t shared =
      node.input(1).rank() == 4 ? node.input(1).dim(1) : node.get_int("kv_num_heads");
  const auto input = [&](size_t i, int64_t count) {
    return by_heads(lowering, lowering.view(node.input(i)), count);
  };

  Attention attention;
  attention.q = input(0, heads);
  attention.k = with_past(lowering, node.input(4), input(1, shared), node.output(1));
  attention.v = with_past(lowering, node.input(5), input(2, shared), node.output(2));
  attention.past = node.input(4) ? node.input(4).dim(2) : 0;
  if (const Value mask = node.input(3)) {
    require(mask.rank() == 0 || mask.dim(-1) == 1 || mask.dim(-1) == attention.k.dims[2],
            "its mask is shorter than its keys");
    attention.mask = lowering.readable_as_floats(lowering.view(mask));
  }
  attention.dtype = node.input(0).dtype();
  attention.flags = (node.get_int("is_causal") != 0 ? kCausal : 0) |
                    (node.get_int("mask_hides") != 0 ? kMaskHides : 0) |
                    (node.get_int("nan_guard") != 0 ? kGuardsNan : 0);
  // Even with four axes, heads lie side by side: that is how the next product reads them.
  const View result =
      lowering.temporary(lowering.target(node.output()), is_split ? Order{0, 2, 1, 3} : Order());
  attention.y = by_heads(lowering, result, heads);
  emit_attention(lowering, node, attention);
  lowering.define(node.output(), result);
}

void lower_grouped_attention(Lowering& lowering, const Node& node) {
  require(node.get_int("sliding_window_cache") == 0, "its cache slides");
  require(!node.output(3), "it outputs its scores");
  require(!node.input(kit::GqaInput::kCounts), "it has query_seqlens");
  GroupedAttention(lowering, node).lower();
}

}  // namespace tenon::vulkan
